// A form for each route in openapi.json.

const SHOWN_CHARACTERS = 200; // of one value in an answer, such as a preview

const description = await (await fetch("openapi.json")).json();

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const labelled = (name, input, help = "") => make("label", {}, make("code", {}, name), input, make("small", {}, help));
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

function field({ name, required, schema, description: help }) {
  const { type, enum: choices = type === "boolean" && ["false", "true"] } = schema.anyOf?.[0] ?? schema;
  if (type === "array") return labelled(name, make("textarea", { name }), `${help} One on each line.`);
  if (!choices) return labelled(name, make("input", { name, required, placeholder: schema.default ?? "" }), help);
  const options = choices.map((choice) => new Option(choice));
  return labelled(name, make("select", { name }, new Option("default", ""), ...options), help);
}

function bodyField(content) {
  if (!content) return "";
  const names = Object.keys(content["application/json"]?.schema.properties ?? {});
  const value = JSON.stringify(Object.fromEntries(names.map((name) => [name, ""])));
  const input = names.length ? make("textarea", { value }) : make("input", { type: "file", required: true });
  input.className = "body";
  return labelled(names.length ? "json" : "file", input, "The request's body.");
}

function members(operation) {
  const name = operation.responses[200]?.content?.["application/json"]?.schema.$ref?.split("/").pop();
  if (!name) return "";
  const rows = Object.entries(description.components.schemas[name].properties).flatMap(([member, schema]) => [
    make("dt", {}, make("code", {}, member)),
    make("dd", {}, schema.description ?? ""),
  ]);
  return make("details", {}, make("summary", {}, "The answer's members"), make("dl", {}, ...rows));
}

async function send(method, path, form) {
  const url = new URL(`.${path}`, location.href);
  const values = new FormData(form);
  const input = form.querySelector(".body");
  const body = input?.files?.[0] ?? input?.value;
  for (const [name, lines] of values) {
    for (const value of lines.split(/\r?\n/).filter(Boolean)) {
      if (!path.includes(`{${name}}`)) url.searchParams.append(name, value);
      url.pathname = url.pathname.replace(`%7B${name}%7D`, encodeURIComponent(value));
    }
  }
  const token = document.getElementById("token").value.trim();
  const command = [
    "curl",
    token && '-H "Authorization: Bearer $LUMAMARK_TOKEN"',
    body && `--data-binary ${quoted(body.name ? `@${body.name}` : body)}`,
    quoted(url.href),
  ];
  const response = await fetch(url, { method, body, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  const headers = [...response.headers].filter(([name]) => /^(lumamark-|retry-after|content-type)/.test(name));
  const head = [`${response.status} ${response.statusText}`, ...headers.map((pair) => pair.join(": "))];
  const lines = [command.filter(Boolean).join(" "), head.join("\n")];
  return [...lines.map((text) => make("pre", {}, text)), ...(await shown(await response.blob()))];
}

async function shown(body) {
  if (body.type.startsWith("text/")) return [make("pre", {}, await body.text())];
  if (body.type.startsWith("application/json")) {
    const cut = (_, value) =>
      typeof value === "string" && value.length > SHOWN_CHARACTERS ? `${value.slice(0, SHOWN_CHARACTERS)}…` : value;
    return [make("pre", {}, JSON.stringify(JSON.parse(await body.text()), cut, 2))];
  }
  const href = URL.createObjectURL(body);
  const link = make("a", { href, download: "answer" }, `Save the answer (${body.size.toLocaleString()} bytes)`);
  return /^image\/(jpeg|png|webp|avif)/.test(body.type) ? [link, make("img", { src: href, alt: "The answer" })] : [link];
}

function route(method, path, operation) {
  const output = make("output", {});
  const form = make(
    "form",
    {},
    make("p", {}, operation.description?.replaceAll("`", "") ?? ""),
    bodyField(operation.requestBody?.content),
    ...(operation.parameters ?? []).map(field),
    members(operation),
    make("button", { className: "primary" }, "Send"),
    output,
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    output.replaceChildren("Waiting…");
    output.replaceChildren(...(await send(method, path, form).catch((error) => [`Not sent: ${error.message}`])));
  };
  const title = make("summary", {}, make("b", {}, method), " ", make("code", {}, path));
  return make("details", { id: operation.operationId }, title, form);
}

for (const [path, methods] of Object.entries(description.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    document.querySelector("main").append(route(method.toUpperCase(), path, operation));
  }
}
