#!/usr/bin/env bash
# Every run behind LEADERBOARD.md, and the tables and figure that quote it. Finished runs are reused.
# To make them all again, delete the task directories beside this file first.
#
# It needs:  pip install ".[baselines,lora]"
#            bench data fetch mvsa-s twitter15 twitter17 twitter15-mabsa twitter17-mabsa mvsa-m pretrain-small
set -euo pipefail
directory=$(dirname "$0")
options=(--config "$directory/bench.toml")
run_grid() { OMP_NUM_THREADS=1 bench run "${options[@]}" "$@" >/dev/null; }
three_seeds=(--seed 5 --seed 13 --seed 22)
twitter=(-t twitter15 -t twitter17)
extraction=(-t twitter15-mabsa -t twitter17-mabsa)

# On a CPU without AVX-512 BF16, bfloat16 is many times slower than float32.
run_grid --precision bfloat16 -m msap -m up-mpf -m pf -t mvsa-s
run_grid --precision bfloat16 -m pf "${twitter[@]}"
run_grid --precision bfloat16 -m pvlm -t mvsa-s --seed 5 --seed 13 --seed 42
run_grid --precision bfloat16 -m lm-bff -m mvan -m mgnns -m lxmert -m probe -t mvsa-s --seed 13
run_grid --precision bfloat16 -m roberta "${extraction[@]}" --seed 13
run_grid --precision bfloat16 -m lora -t twitter15-mabsa --seed 13
run_grid --precision bfloat16 -m ef-catrbert -t twitter15-full --seed 13

run_grid -m msap -m msap-prior "${twitter[@]}"
run_grid -m smollm2 -t mvsa-s "${twitter[@]}" "${extraction[@]}" "${three_seeds[@]}"
run_grid -m smollm2-free "${extraction[@]}" "${three_seeds[@]}"
run_grid -m smolvlm-500m -m smolvlm-500m-text -m msap-plus-text -t mvsa-s --seed 13
run_grid -m msap -m msap-prior "${extraction[@]}" --seed 13
run_grid -m msap-plus -t mvsa-m --seed 13
run_grid -m msap-plus "${extraction[@]}" --seed 13
run_grid -m msap-plus -t mvsa-s "${twitter[@]}" --seed 5  # every seed gives the same predictions
run_grid -m smollm2-1.7b -t mvsa-s "${twitter[@]}" "${extraction[@]}" --seed 13

# Each grid has added majority for its seeds, and all of them give the same predictions.
rm -rf "$directory"/*/majority-seed{5,22,34,42}-*
run_grid -m majority -t mvsa-s -t mvsa-m "${twitter[@]}" "${extraction[@]}" --seed 13

# Nothing else may run during this.
OMP_NUM_THREADS=2 bench time "${options[@]}" -m msap -m msap-prior -m msap-plus -m smollm2 -m smollm2-1.7b -t twitter17 \
    --seed 13 --singles 0 >/dev/null

bench plot time --config "$directory/bench.toml" -t twitter17 --width 6 --title "Twitter-17, on two CPU cores" \
    -m msap -m msap-prior -m msap-plus -m smollm2 -m smollm2-1.7b -m majority --file "$directory/headline.svg"
python "$directory/write_tables.py"
