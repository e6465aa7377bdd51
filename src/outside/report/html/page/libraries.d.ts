/* The parts of Chart.js, d3-hierarchy and the browser that the page uses and tsc does not know. */

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: "gzip");
}

declare class Chart {
  constructor(canvas: HTMLElement, configuration: object);
  ctx: CanvasRenderingContext2D;
  chartArea: { top: number; bottom: number };
  scales: {
    x: { getPixelForValue(value: number): number; getValueForPixel(pixel: number): number };
  };
  draw(): void;
  destroy(): void;
}

declare namespace d3 {
  interface Node<T> {
    data: T;
    children?: Node<T>[];
    x0: number;
    x1: number;
    y0: number;
    y1: number;
    sum(value: (data: T) => number): Node<T>;
  }
  interface Treemap {
    <T>(root: Node<T>): Node<T>;
    size(size: [number, number]): Treemap;
  }
  function hierarchy<T>(root: T, children: (data: T) => T[]): Node<T>;
  function treemap(): Treemap;
}
