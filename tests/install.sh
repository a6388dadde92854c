#!/usr/bin/env bash
# Install into a clean, read-only environment without torch, and use it away from the checkout.
# Takes anything that pip installs, such as git+file://$PWD. The default is a wheel of this checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/env"
cd "$work"
unset PYTHONPATH
if [ $# -eq 0 ]; then
  env/bin/pip wheel -q --no-deps -w wheels "$checkout"
  set -- wheels/*.whl
  # A URL brings only what is committed. If its wheel has the same files, the jobs below hold for both.
  if git -C "$checkout" diff --quiet HEAD 2>/dev/null; then
    env/bin/pip wheel -q --no-deps -w from-git "git+file://$checkout"
    for wheel in wheels from-git; do env/bin/python -m zipfile -e $wheel/*.whl $wheel/files; done
    diff -r wheels/files from-git/files
  fi
fi
env/bin/pip install -q "$1"
chmod -R a-w env
export XDG_CACHE_HOME=$work/cache

limited=()
if [ "$(id -u)" -eq 0 ]; then
  # Root writes anywhere until it gives that right up.
  limited=(setpriv --inh-caps=-dac_override --bounding-set=-dac_override)
fi
run=("${limited[@]}" env/bin/kappafold)

"${run[@]}" demo 2>notices || { cat notices; exit 1; }
grep -q Compiling notices
"${run[@]}" micro solve kappafold-demo/cell.png -k 1,0.2 --json 2>notices | grep '"boundary": "periodic"' >/dev/null
if grep Compiling notices; then
  echo "The kernels were not kept between runs." && exit 1
fi
# Run a command, and look for a pattern in its output.
expect() {
  "${run[@]}" "${@:2}" >output 2>notices && grep -qE "$1" output && return
  cat output notices && echo "kappafold ${*:2} did not give: $1" && exit 1
}

# Grey stripes of equal width, with noise. Along them each property has an exact value.
env/bin/python - <<'PY'
import numpy as np, tifffile
grey = np.where(np.arange(96) % 24 < 12, 60, 180) + np.random.default_rng(0).normal(0, 5, (96, 96))
tifffile.imwrite("scan.tif", grey.astype(np.uint8))
PY
scan=(scan.tif --threshold auto --boundary periodic)
expect '2\.0+ ± .* along y' micro solve "${scan[@]}" -k 1,3 --report scan.html
expect '2\.0+ ± .* along y' micro stiffness "${scan[@]}" --young 1,3 --poisson 0,0 --report stiffness.html
expect '(6|6\.[0-2][0-9]*) ± .* along y' micro permeability "${scan[@]}" --fluid 0 --report flow.html
expect 'label 0 is 50' micro measure "${scan[@]}"
expect 'is (3,|3\.00|2\.99)' micro fit "${scan[@]}" -k 1,unknown --measured 2 --axis y
expect '"source": "surrogate"' micro predict kappafold-demo/cell.png -k 1,0.2 --json

expect . origami simulate --mass 9 --at a --frequency 3 --duration 2 -o run.h5
expect . origami render run.h5 -o run.mp4
expect '28 markers, 50 frames' origami track run.mp4 --markers 28 -o tracks.csv
expect . origami simulate --mass 3,9 --at a,h --frequency 3 --duration 3 --noise 0.05 --rows 3 --columns 4 -o few.h5
expect 'modulus_gpa +(2\.9|3\.0)' origami calibrate few.h5 --rows 3 --columns 4
expect '"mass_g": 1[01]\.' origami live kappafold-demo/readout.h5 kappafold-demo/unknown.h5 --no-wait --json
expect 'mass' origami study --quick --report study.html
for page in scan stiffness flow study; do test -s $page.html; done

"${limited[@]}" env/bin/python - <<'PY'
from kappafold import micro
sample = micro.load_sample("scan.tif", threshold="auto")
assert "<img" in sample._repr_html_() and sample.to_frame().fraction.tolist() == [0.5, 0.5]
PY
if "${run[@]}" micro study --quick 2>notices; then
  echo "Training ran without torch." && exit 1
fi
grep -qF 'pip install ".[learn]"' notices
test -z "$(find env -name '*.nbi')"
echo "The installed package works."
