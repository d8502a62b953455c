// A canvas to draw on, and the drawing as the network's training images were made.

// Those are scans of thick pen strokes, scaled to fill the height of 32 x 32 dots. Each pixel
// counts the inked dots in a block of 4 x 4.
const [DOTS, BLOCK, PEN, WIDTH] = [32, 4, 5.5, 21];

export class Pad {
  // Each stroke is a list of points, in the canvas's own pixels.
  strokes = [];

  constructor(canvas, onChange) {
    Object.assign(this, { canvas, onChange });
    const open = new Map();
    const extend = (event) => {
      const stroke = open.get(event.pointerId);
      if (!stroke) return;
      const scale = canvas.width / canvas.clientWidth;
      stroke.push([event.offsetX * scale, event.offsetY * scale]);
      this.#redraw();
    };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      open.set(event.pointerId, []);
      this.strokes.push(open.get(event.pointerId));
      extend(event);
    };
    canvas.onpointermove = extend;
    // Chromium takes a quick stroke for a fling, and then spends the next tap on stopping it.
    canvas.addEventListener("touchmove", (event) => event.preventDefault());
    canvas.onpointerup = canvas.onpointercancel = (event) => open.delete(event.pointerId);
  }

  clear() {
    this.strokes = [];
    this.#redraw();
  }

  // 8 x 8 numbers from 0 to 16, whatever the size and place of the drawing.
  pixels() {
    const side = DOTS / BLOCK;
    const pixels = new Float32Array(side * side);
    const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
      const values = this.strokes.flat().map((point) => point[axis]);
      return [Math.min(...values), Math.max(...values)];
    });
    const down = (DOTS - PEN) / Math.max(bottom - top, 1);
    // A wide digit is squeezed, but a 1 stays narrow.
    const across = Math.min(down, (WIDTH - PEN) / Math.max(right - left, 1));
    const place = ([x, y]) => [
      DOTS / 2 + (x - (left + right) / 2) * across,
      DOTS / 2 + (y - (top + bottom) / 2) * down,
    ];
    const context = new OffscreenCanvas(DOTS, DOTS).getContext("2d", { willReadFrequently: true });
    trace(context, this.strokes.map((stroke) => stroke.map(place)), PEN);
    const { data } = context.getImageData(0, 0, DOTS, DOTS);
    for (let y = 0; y < DOTS; y++) {
      for (let x = 0; x < DOTS; x++) {
        const alpha = data[4 * (y * DOTS + x) + 3];
        pixels[Math.floor(y / BLOCK) * side + Math.floor(x / BLOCK)] += alpha / 255;
      }
    }
    return pixels;
  }

  #redraw() {
    const context = this.canvas.getContext("2d");
    context.reset();
    context.strokeStyle = getComputedStyle(this.canvas).color;
    trace(context, this.strokes, this.canvas.width / 16);
    this.onChange();
  }
}

function trace(context, strokes, lineWidth) {
  Object.assign(context, { lineWidth, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const stroke of strokes) {
    // A path of no length draws nothing, and a tap should leave a dot.
    context.moveTo(stroke[0][0] - 0.01, stroke[0][1]);
    stroke.forEach((point) => context.lineTo(...point));
  }
  context.stroke();
}
