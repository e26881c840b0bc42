"""A slow reader that follows docs/formats/reversible.md line by line, and shares no code with the runtime."""

import hashlib
import struct

import numpy as np

OFFSETS = [
    (dy, dx)
    for size, dy, dx in sorted((y * y + x * x, y, x) for y in range(-3, 4) for x in range(-3, 4))
    if size <= 13 and ((dy + dx) % 2 or (dy, dx) < (0, 0))
]
RUNS = [(0, 0)] + [(15 - level, 2) for level in range(1, 15)] + [(0, 1)]
while RUNS[-1][1] < 65536:
    RUNS.append((0, RUNS[-1][1] + 1 + RUNS[-1][1] // 8))


def clamp(value, low, high):
    return max(low, min(high, value))


def digest(pixels):
    shape = struct.pack("<4I", *pixels.shape, 8 * pixels.itemsize)
    return hashlib.sha256(shape + pixels.astype(f"<u{pixels.itemsize}").tobytes()).digest()


def pop(stack, count):
    return [stack.pop() for _ in range(count)]


def number(stack, width):
    return int("".join(map(str, [0, *pop(stack, width)])), 2)


def code(stack):
    zeros = 0
    while not stack.pop():
        zeros += 1
    return 2**zeros + number(stack, zeros) - 1


def targets(band, parity):
    return [(y, x) for y, x in np.ndindex(band.shape[:2]) if (y + x) % 2 == parity]


def record(stack, band):
    which = number(stack, 3)
    start = number(stack, len(targets(band, which % 2)).bit_length())
    grouping, first, count = code(stack), code(stack), code(stack)
    levels, level = {}, 0
    for group in range(first, first + count):
        if stack.pop():
            n = code(stack)
            level += (n + 1) // 2 if n % 2 else -n // 2
            levels[group] = level
    return which, start, [RUNS[levels.get(kind >> grouping, 0)] for kind in range(128)]


def restore_target(value, nearest, side, first, count, top, stack):
    error = (value - nearest) * side
    rank, direction = (2 * error, side) if error >= 0 else (-2 * error - 1, -side)
    room = top - value if direction > 0 else value
    step, shift = (rank - first) >> 1, (count + 1 - (rank - first) % 2) >> 1
    if step < 0 or (min(step + 1, shift) > room and stack.pop()):
        return value
    if step < 2 * shift:
        stack.append(step % 2)
    return value - direction * min((step + 1) >> 1, shift)


def train(weights, samples, y, window):
    for block, weight in enumerate(weights):
        near = [s for row, b, s in samples if row > y - window and abs(b - block) <= window // 4]
        matrix = np.array(near, np.int64).reshape(-1, len(weight) + 1)
        gram = (matrix.T @ matrix).tolist()
        for j in range(len(weight)):
            pull = (gram[j][-1] << 12) - sum(gram[j][k] * w for k, w in enumerate(weight) if k != j)
            shrunk = pull - clamp(pull, -(2**26), 2**26)
            size = min(abs(shrunk) // (gram[j][j] + 32768), 16384)
            weight[j] = size if shrunk >= 0 else -size


def undo_pass(band, which, start, runs, lasso, stack):
    height, width, channels = band.shape
    channel, parity = divmod(which, 2)
    top = np.iinfo(band.dtype).max

    def v(y, x, c=channel):
        row, column = clamp(y, 0, height - 1), clamp(x, 0, width - 1)
        if (row, column) != (y, x) and (row + column) % 2 == parity:
            if row != y:
                row += 1 if y < 0 else -1
            else:
                column += 1 if x < 0 else -1
        return int(band[row, column, c])

    def ring(y, x, c=channel):
        return v(y - 1, x, c), v(y + 1, x, c), v(y, x - 1, c), v(y, x + 1, c)

    offsets = OFFSETS[: lasso[0]] if lasso else []
    others = [c for c in range(channels) if c != channel and lasso]
    weights = [[0] * (len(offsets) + len(others)) for _ in range(0, width, 4)]
    spreads = dict.fromkeys(range(-3, width + 3), 0)
    samples = []
    for index, (y, x) in enumerate(targets(band, parity)):
        n, s, w, e = ring(y, x)
        cross = n + s + w + e
        features = [4 * v(y + dy, x + dx) - cross for dy, dx in offsets]
        features += [4 * v(y, x, c) - sum(ring(y, x, c)) for c in others]
        correction = sum(a * b for a, b in zip(weights[x >> 2], features, strict=True))
        estimate = clamp((cross << 12) + correction, 0, top << 14)
        nearest = (estimate + 8192) >> 14
        side = 1 if nearest <= 2 or (nearest < top - 2 and estimate <= nearest << 14) else -1

        spread = spreads[x - 2] + spreads[x - 1] + spreads[x + 1] + ((spreads[x] + spreads[x + 3]) >> 1)
        activity = (5 * spread >> 4) + 4 * (abs(n - w) + abs(n - e) + abs(s - w) + abs(s - e))
        for t in (-1, 1):
            activity += 2 * (abs(n - v(y - 2, x + t)) + abs(s - v(y + 2, x + t)))
            activity += 2 * (abs(w - v(y + t, x - 2)) + abs(e - v(y + t, x + 2)))
        octaves = ((activity + 16) >> 8).bit_length()
        kind = (((activity + 16) >> octaves) ** 6).bit_length() - 1 + 6 * (octaves - 4)

        if index >= start:
            band[y, x, channel] = restore_target(v(y, x), nearest, side, *runs[kind], top, stack)
        spreads[x] = (12 * (abs((v(y, x) << 14) - estimate) >> 8) + 5 * spread) >> 5
        gain = 2**31 // (activity + 64)
        scaled = [clamp((f * gain + 2**20) >> 21, -1023, 1023) for f in (*features, 4 * v(y, x) - cross)]
        samples.append((y, x >> 2, scaled))
        if x + 2 >= width:
            for margin in (1, 2, 3):
                spreads[-margin], spreads[width - 1 + margin] = spreads[0], spreads[width - 1]
            if lasso:
                train(weights, samples, y, lasso[1])


def restore(marked):
    """Return the original, the data, and (public key, signature, signed message) or None."""
    pixels = np.atleast_3d(marked).copy()
    colour = pixels[..., : 1 if pixels.shape[2] < 3 else 3]

    def set_slots(first, bits):
        for slot, bit in enumerate(bits, first):
            at = np.unravel_index(slot, colour.shape)
            colour[at] = int(colour[at]) & ~1 | bit

    header = (colour.ravel() & 1).tolist()[::-1]
    check = number(header, 64).to_bytes(8, "big")
    seal = number(header, 768).to_bytes(96, "big") if header.pop() else b""
    set_slots(0, [0] * 64)
    set_slots(65, [0] * 8 * len(seal))
    marked_digest = digest(pixels)
    assert check == hashlib.sha256(b"lumamark/rdh/check" + marked_digest + seal).digest()[:8]
    version = code(header) + 1
    assert version == 1 or (version == 2 and seal)
    pop(header, 128 * (version == 2))
    lasso = (number(header, 5) + 4, number(header, 5) + 1) if header.pop() else None
    band = colour[number(header, len(pixels).bit_length()) : number(header, len(pixels).bit_length())]

    stack = []
    record_at = colour.size - len(header)
    undo_pass(band, *record(header, band), lasso, stack)
    under_record = pop(stack, colour.size - len(header) - record_at)
    while stack.pop():
        undo_pass(band, *record(stack, band), lasso, stack)
    set_slots(0, pop(stack, record_at) + under_record)

    stream = hashlib.shake_128(b"lumamark/rdh/whiten").digest(len(stack) // 8)
    payload = bytes(a ^ b for a, b in zip(np.packbits(stack).tobytes(), stream, strict=True))
    assert payload[:4] == hashlib.sha256(digest(pixels) + payload[4:]).digest()[:4]
    signed = (seal[:32], seal[32:], b"lumamark/seal/1" + marked_digest) if seal else None
    return pixels.reshape(marked.shape), payload[4:], signed
