// Pan and zoom, by pointer, wheel and keyboard.

/** @typedef {{ x: number, y: number }} Point */

const MARGIN = { x: 72, y: 56 };
const STEP = 60;

/**
 * At first, all of the points fill the canvas.
 * @param {SVGElement} canvas @param {Point[]} points @param {() => void} draw @param {AbortSignal} signal
 */
export function camera(canvas, points, draw, signal) {
  const [across, down] = [spread(points.map((p) => p.x)), spread(points.map((p) => p.y))];
  let [scale, x, y, width, height] = [1, 0, 0, 0, 0];

  /** @param {Point} point */
  const project = (point) => ({
    x: width / 2 + x + across(point.x) * Math.max(width - 2 * MARGIN.x, 0) * scale,
    y: height / 2 + y + down(point.y) * Math.max(height - 2 * MARGIN.y, 0) * scale,
  });

  /** @param {number} dx @param {number} dy */
  function pan(dx, dy) {
    [x, y] = [x + dx, y + dy];
    draw();
  }

  /** `about` stays in its place, which is measured from the middle. @param {number} factor */
  function zoom(factor, about = { x: 0, y: 0 }) {
    const ratio = Math.min(Math.max(scale * factor, 0.4), 12) / scale;
    scale *= ratio;
    pan((x - about.x) * (ratio - 1), (y - about.y) * (ratio - 1));
  }

  function reset() {
    [scale, x, y] = [1, 0, 0];
    draw();
  }

  const resizing = new ResizeObserver(([{ contentRect }]) => {
    ({ width, height } = contentRect);
    draw();
  });
  resizing.observe(canvas);
  signal.addEventListener("abort", () => resizing.disconnect());
  listen(canvas, pan, zoom);
  return { project, zoom, reset };
}

/** Maps these values onto -0.5 to 0.5. @param {number[]} values */
function spread(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (/** @type {number} */ value) => (value - (low + high) / 2) / Math.max(high - low, 0.5);
}

/**
 * @param {SVGElement} canvas @param {(dx: number, dy: number) => void} pan
 * @param {(factor: number, about?: Point) => void} zoom
 */
function listen(canvas, pan, zoom) {
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowLeft: () => pan(STEP, 0),
    ArrowRight: () => pan(-STEP, 0),
    ArrowUp: () => pan(0, STEP),
    ArrowDown: () => pan(0, -STEP),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const { left, top, width, height } = canvas.getBoundingClientRect();
      zoom(Math.exp(-event.deltaY / 400), {
        x: event.clientX - left - width / 2,
        y: event.clientY - top - height / 2,
      });
    },
    { passive: false },
  );
  canvas.addEventListener("pointerdown", (event) => {
    if (event.target instanceof Element && !event.target.closest(".node"))
      canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.isPrimary && canvas.hasPointerCapture(event.pointerId))
      pan(event.movementX, event.movementY);
  });
}
