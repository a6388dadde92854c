#!/usr/bin/env bash
# Install into a clean, read-only environment without torch, and use it away from the checkout.
# Takes anything that pip installs, such as git+file://$PWD. The default is a wheel of this checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/env"
cd "$work"
if [ $# -eq 0 ]; then
  env/bin/pip wheel -q --no-deps -w wheels "$checkout"
  set -- wheels/*.whl
fi
env/bin/pip install -q "$1"
chmod -R a-w env
export XDG_CACHE_HOME=$work/cache

run=(env/bin/kappafold)
if [ "$(id -u)" -eq 0 ]; then
  # Root writes anywhere until it gives that right up.
  run=(setpriv --inh-caps=-dac_override --bounding-set=-dac_override "${run[@]}")
fi

"${run[@]}" demo 2>notices || { cat notices; exit 1; }
grep -q Compiling notices
"${run[@]}" micro solve kappafold-demo/cell.png -k 1,0.2 --json 2>notices | grep '"boundary": "periodic"' >/dev/null
if grep Compiling notices; then
  echo "The kernels were not kept between runs." && exit 1
fi
"${run[@]}" micro predict kappafold-demo/cell.png -k 1,0.2 --json | grep '"source": "surrogate"' >/dev/null
"${run[@]}" origami study --quick --report study.html >/dev/null
test -s study.html
if "${run[@]}" micro study --quick 2>notices; then
  echo "Training ran without torch." && exit 1
fi
grep -qF 'pip install ".[learn]"' notices
test -z "$(find env -name '*.nbi')"
echo "The installed package works."
