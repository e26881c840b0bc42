// The camera: opening it, taking frames, and noticing movement.

const LONG_SIDE = 1920;
const JPEG_QUALITY = 0.92;
const THUMBNAIL = [64, 48];
const CHANGED_LEVELS = 24;
const CHANGED_SHARE = 0.02;

export class Camera {
  #video;
  #thumbnail = new OffscreenCanvas(...THUMBNAIL).getContext("2d", { willReadFrequently: true });
  #lastScene = null;

  constructor(video) {
    this.#video = video;
  }

  get live() {
    return Boolean(this.#video.srcObject?.active);
  }

  /** Throws the browser's DOMException, or a SecurityError on a page that may not ask. */
  async open(facingMode) {
    if (!navigator.mediaDevices) throw new DOMException("not a secure context", "SecurityError");
    const stream = await navigator.mediaDevices.getUserMedia({
      video: { facingMode, width: { ideal: LONG_SIDE }, height: { ideal: 1200 } },
    });
    this.#video.srcObject?.getTracks().forEach((track) => track.stop());
    this.#video.srcObject = stream;
    // People aim more easily at a mirror image. The frames themselves are never mirrored.
    const facing = stream.getVideoTracks()[0].getSettings().facingMode;
    this.#video.classList.toggle("mirrored", facing !== "environment");
    await this.#video.play();
  }

  /** Return "granted", "denied" or "prompt"; or nothing, in a browser that does not tell. */
  async permission() {
    return (await navigator.permissions?.query({ name: "camera" }).catch(() => null))?.state;
  }

  /** Return the current frame, as a canvas to show and as a JPEG to send. */
  async frame() {
    const { videoWidth, videoHeight } = this.#video;
    const scale = Math.min(1, LONG_SIDE / Math.max(videoWidth, videoHeight));
    const canvas = new OffscreenCanvas(Math.round(videoWidth * scale), Math.round(videoHeight * scale));
    const context = canvas.getContext("2d", { alpha: false });
    context.imageSmoothingQuality = "high";
    context.drawImage(this.#video, 0, 0, canvas.width, canvas.height);
    return { canvas, jpeg: await canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY }) };
  }

  /** Say whether the view has changed since it last did, so that slow movement adds up. */
  moved() {
    this.#thumbnail.drawImage(this.#video, 0, 0, ...THUMBNAIL);
    const green = this.#thumbnail.getImageData(0, 0, ...THUMBNAIL).data.filter((_, at) => at % 4 === 1);
    const last = this.#lastScene ?? green;
    const changed = green.filter((level, at) => Math.abs(level - last[at]) > CHANGED_LEVELS).length;
    const moved = changed > CHANGED_SHARE * green.length;
    this.#lastScene = moved ? green : last;
    return moved;
  }
}
