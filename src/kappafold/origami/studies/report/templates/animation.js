const [canvas, menu, button, slider] = ["sheet", "clip", "play", "frame"].map(id => document.getElementById(id));
const pen = canvas.getContext("2d");
const clip = () => animation.clips[menu.selectedIndex];

// One view for all clips, so that sag can be compared between them.
const [[left, right], [bottom, top_]] = [0, 1].map(axis => {
  const seen = animation.clips.flatMap(each => each.frames.flat()).filter((v, n) => n % 2 === axis && v !== null);
  return [seen.reduce((a, b) => Math.min(a, b), Infinity), seen.reduce((a, b) => Math.max(a, b), -Infinity)];
});
let width, height, scale;

function fitCanvas() {
  [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  scale = Math.min((width - 70) / (right - left || 1), (height - 90) / (top_ - bottom || 1));
  draw();
}

function place(frame, marker) {
  const [x, y] = frame.slice(2 * marker, 2 * marker + 2);
  if (x === null || y === null) return null;
  return [width / 2 + scale * (x - (left + right) / 2), height / 2 + 5 - scale * (y - (bottom + top_) / 2)];
}

function line(from, to) {
  if (!from || !to) return;
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  pen.stroke();
}

function disc(point, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(...point, radius, 0, 2 * Math.PI);
  pen.fill();
}

function write(text, x, y, align, colour = "#566173") {
  [pen.fillStyle, pen.textAlign, pen.font] = [colour, align, "14px system-ui, sans-serif"];
  // A rim of the background's colour keeps the text legible over creases and markers.
  pen.save();
  [pen.strokeStyle, pen.lineWidth, pen.lineJoin] = ["#f7f9fb", 4, "round"];
  pen.strokeText(text, x, y);
  pen.restore();
  pen.fillText(text, x, y);
}

function drawPlaces(frame) {
  for (const [name, [first, second, share]] of Object.entries(animation.places)) {
    const [from, to] = [place(frame, first), place(frame, second)];
    if (!from || !to) continue;
    const [x, y] = from.map((start, axis) => start + share * (to[axis] - start));
    line([x, y], [x, y - 11]);
    write(name, x, y - 15, "center", "#1c2430");
    if (clip().payload?.at !== name) continue;
    disc([x, y], 9, "#d55e00");
    write(clip().payload.text, x, y - 31, "center", "#d55e00");
  }
}

function draw() {
  slider.max = clip().frames.length - 1;
  const frame = clip().frames[slider.value];
  pen.clearRect(0, 0, width, height);
  pen.strokeStyle = "#8a97a8";
  pen.lineWidth = 1.5;
  for (const [from, to] of animation.edges) line(place(frame, from), place(frame, to));
  for (let marker = 0; marker < frame.length / 2; marker++) {
    const point = place(frame, marker);
    if (!point) continue;
    pen.fillStyle = "#1c2430";
    animation.control.includes(marker) ? pen.fillRect(point[0] - 5, point[1] - 5, 10, 10) : disc(point, 4.5, "#009e73");
  }
  drawPlaces(frame);
  const bar = 10 ** Math.floor(Math.log10(200 / scale / 100)), end = 20 + 100 * bar * scale;
  line([20, height - 15], [end, height - 15]);
  write(`${bar} ${animation.unit}`, end + 8, height - 10, "left");
  write(`${clip().times[slider.value].toFixed(2)} s`, width - 15, height - 10, "right");
}

// The clip's own time, which runs on from wherever it was paused or dragged to.
let playing, time = 0, lastTick;

function setPlaying(wanted) {
  [playing, time, lastTick] = [wanted, clip().times[slider.value], undefined];
  button.textContent = playing ? "Pause" : "Play";
}

function tick(now) {
  if (playing) {
    const times = clip().times;
    time = (time + (now - (lastTick ?? now)) / 1000) % (times.at(-1) + (times[1] ?? 1));
    lastTick = now;
    slider.value = times.findLastIndex(each => each <= time);
    draw();
  }
  requestAnimationFrame(tick);
}

button.onclick = () => setPlaying(!playing);
slider.oninput = () => { setPlaying(false); draw(); };
menu.onchange = draw;
addEventListener("resize", fitCanvas);
fitCanvas();
setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
requestAnimationFrame(tick);
