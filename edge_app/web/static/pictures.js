// The live pictures. The station tints the flagged set; the defects are named here.

import { $, ago, element, joined, redraw, words } from "./dom.js";

const MAX_LABELS = 8;
const STRIP_ASPECT = 3;
let bitmaps = new Map();

export async function loadPictures(pictures) {
  const loaded = new Map();
  for (const { camera, jpeg } of pictures.filter((picture) => picture.jpeg)) {
    const bytes = Uint8Array.from(atob(jpeg), (letter) => letter.charCodeAt(0));
    loaded.set(camera, await createImageBitmap(new Blob([bytes])));
  }
  bitmaps.forEach((bitmap) => bitmap.close());
  bitmaps = loaded;
}

export function showPictures(state) {
  const area = $("#pictures");
  const cameras = state?.cameras ?? [{ name: "" }];
  redraw(area, cameras.map((camera) => camera.name), () =>
    cameras.map(() => element("figure", "", element("canvas"), element("p", "missing"), element("figcaption", "one-line"))),
  );
  const current = state?.status === state?.shown?.verdict;
  const several = cameras.length > 1;
  area.classList.toggle("old", !current);
  const sample = bitmaps.values().next().value;
  if (sample || !area.style.gridTemplateColumns || !state) {
    const stacked = sample && sample.width / sample.height > STRIP_ASPECT && cameras.length < 4;
    const columns = stacked ? 1 : cameras.length < 4 ? cameras.length : Math.ceil(Math.sqrt(cameras.length));
    area.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
  }
  cameras.forEach((camera, index) => {
    const [canvas, missing, caption] = area.children[index].children;
    const view = state?.shown?.views.find((one) => one.camera === camera.name);
    const bitmap = view && bitmaps.get(camera.name);
    paint(canvas, bitmap, view);
    missing.textContent = bitmap ? "" : "No picture";
    caption.className = `one-line ${several && current && view ? view.verdict : ""}`;
    caption.textContent = joined(
      several && current && view && words(view.verdict),
      camera.name,
      state?.coil_id && `coil ${state.coil_id}`,
      bitmap && !current && ago(state.shown.age),
    );
    caption.hidden = !caption.textContent;
  });
}

function paint(canvas, bitmap, view) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  if (!bitmap || !width) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const scale = Math.min(width / view.size[0], height / view.size[1]);
  const [left, top] = [(width - view.size[0] * scale) / 2, (height - view.size[1] * scale) / 2];
  pen.imageSmoothingQuality = "high";
  pen.drawImage(bitmap, left, top, view.size[0] * scale, view.size[1] * scale);

  const style = getComputedStyle(canvas);
  const size = parseFloat(style.fontSize) * 0.8;
  const [margin, tagHeight] = [size / 2, size * 1.5];
  pen.font = `600 ${size}px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  pen.strokeStyle = "white";
  for (const defect of view.defects.slice(0, MAX_LABELS).reverse()) {
    const [x, y, w, h] = defect.box.map((length) => length * scale);
    const box = [left + x - margin, top + y - margin, w + 2 * margin, h + 2 * margin];
    pen.strokeRect(...box);
    if (!defect.class) continue;
    const tagWidth = pen.measureText(defect.class).width + size;
    const tagLeft = Math.max(Math.min(box[0], width - tagWidth), 0);
    const tagTop = Math.max(box[1] - tagHeight, 0);
    pen.fillStyle = "white";
    pen.fillRect(tagLeft, tagTop, tagWidth, tagHeight);
    pen.fillStyle = "black";
    pen.fillText(defect.class, tagLeft + margin, tagTop + tagHeight / 2);
  }
}
