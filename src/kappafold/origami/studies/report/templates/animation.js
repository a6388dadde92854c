const [canvas, menu, button, slider] = ["sheet", "clip", "play", "frame"].map(id => document.getElementById(id));
const pen = canvas.getContext("2d");
const clip = () => animation.clips[menu.selectedIndex];

// One view for all clips, so that sag can be compared between them.
const [[left, right], [bottom, top_]] = [0, 1].map(axis => {
  const seen = animation.clips.flatMap(each => each.frames.flat()).filter((v, n) => n % 2 === axis && v !== null);
  return [seen.reduce((a, b) => Math.min(a, b), Infinity), seen.reduce((a, b) => Math.max(a, b), -Infinity)];
});
const scale = Math.min((canvas.width - 60) / (right - left || 1), (canvas.height - 70) / (top_ - bottom || 1));

function place(frame, marker) {
  const [x, y] = frame.slice(2 * marker, 2 * marker + 2);
  if (x === null || y === null) return null;
  return [canvas.width / 2 + scale * (x - (left + right) / 2), canvas.height / 2 - 10 - scale * (y - (bottom + top_) / 2)];
}

function line(from, to) {
  if (!from || !to) return;
  pen.beginPath();
  pen.moveTo(...from);
  pen.lineTo(...to);
  pen.stroke();
}

function draw() {
  slider.max = clip().frames.length - 1;
  const frame = clip().frames[slider.value];
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.strokeStyle = "#8a97a8";
  pen.lineWidth = 1.5;
  for (const [from, to] of animation.edges) line(place(frame, from), place(frame, to));
  for (let marker = 0; marker < frame.length / 2; marker++) {
    const point = place(frame, marker), onShaker = animation.control.includes(marker);
    if (!point) continue;
    pen.fillStyle = onShaker ? "#1c2430" : "#009e73";
    pen.beginPath();
    onShaker ? pen.rect(point[0] - 5, point[1] - 5, 10, 10) : pen.arc(...point, 5, 0, 2 * Math.PI);
    pen.fill();
  }
  const bar = 10 ** Math.floor(Math.log10(200 / scale / 100)), end = 20 + 100 * bar * scale;
  line([20, canvas.height - 15], [end, canvas.height - 15]);
  pen.fillStyle = "#566173";
  pen.font = "14px system-ui, sans-serif";
  pen.fillText(`${bar} ${animation.unit}`, end + 8, canvas.height - 10);
  pen.fillText(`${clip().times[slider.value].toFixed(2)} s`, canvas.width - 60, canvas.height - 10);
}

let playing;
function setPlaying(wanted) {
  playing = wanted;
  button.textContent = playing ? "Pause" : "Play";
}

function tick(now) {
  if (playing) {
    const times = clip().times, time = (now / 1000) % (times.at(-1) + (times[1] ?? 1));
    slider.value = times.findLastIndex(each => each <= time);
    draw();
  }
  requestAnimationFrame(tick);
}

button.onclick = () => setPlaying(!playing);
slider.oninput = () => { setPlaying(false); draw(); };
menu.onchange = draw;
setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
draw();
requestAnimationFrame(tick);
