// Rescales each row by a summary of that row. A team of threads takes a row, in blocks of HELD runs
// for each thread. A row of one block stays in registers, so it is read only once.
//
// The including kernel defines what a summary is, and how an element is rescaled:
// - `summarise(count)` and `merge(a, b)` make the summary of the first `count` elements in `held`,
//   and of two parts together.
// - `conclude(summary)` turns a row's summary into the factors that `rescale` needs.
// - `fetch(number, row_start, place)` loads what else run `number` of `held` needs, which lies
//   `place` into its row.
// - `rescale(number, factors)` sets the result's lanes from that run.

#include "common/runs.wgsl"

// With registers to spare, runs are fetched before the summary, so that nothing waits for them.
const EARLY_RUNS = HELD * (1u - STREAMS) * (3u / (HELD + 1u));

var<private> held: array<f32, HELD * LANES>;
var<workgroup> shared_summaries: array<vec3f, THREADS>;

// Loads the run that lies `place` into a row. Single elements cannot afford a division each.
fn load_from_row(slot: u32, row_start: u32, place: u32) {
    if LANES == 1u && ONE_AXIS != 0u {
        set_lane(slot, 0u, load(slot, locate(slot, row_start) + place * stride_of(slot, 0u)));
    } else {
        load_run(slot, row_start + place);
    }
}

// Loads a thread's runs of one block, the first of them `along` its row. Returns how many of
// their elements lie in the row.
fn hold(row_start: u32, along: u32) -> u32 {
    var count = 0u;
    for (var i = 0u; i < HELD; i++) { // unroll
        let place = along + ((i * LANES) << params.team_log2);
        load_from_row(SOURCE, row_start, min(place, params.len - LANES));
        count += select(0u, LANES, place < params.len);
        for (var lane = 0u; lane < LANES; lane++) { // unroll
            held[i * LANES + lane] = to_float(lane_of(SOURCE, lane));
        }
    }
    return count;
}

fn run(group: u32, thread: u32) {
    let team = 1u << params.team_log2;
    let member = thread & (team - 1u);
    let row = group * (THREADS >> params.team_log2) + (thread >> params.team_log2);
    let row_start = min(row, params.rows - 1u) * params.len;
    let block = HELD * LANES * team;

    for (var i = 0u; i < EARLY_RUNS; i++) { // unroll
        let place = (member + (i << params.team_log2)) * LANES;
        fetch(i, row_start, min(place, params.len - LANES));
    }
    var summary = summarise(hold(row_start, member * LANES));
    if STREAMS != 0u {
        for (var done = block; done < params.len; done += block) {
            summary = merge(summary, summarise(hold(row_start, done + member * LANES)));
        }
    }
    shared_summaries[thread] = summary;
    for (var span = team / 2u; span > 0u; span /= 2u) {
        workgroupBarrier();
        if member < span {
            summary = merge(summary, shared_summaries[thread + span]);
            shared_summaries[thread] = summary;
        }
    }
    workgroupBarrier();
    if row >= params.rows {
        return;
    }

    let factors = conclude(shared_summaries[thread - member]);
    for (var done = 0u; done < select(1u, params.len, STREAMS != 0u); done += block) {
        let along = done + member * LANES;
        if STREAMS != 0u {
            hold(row_start, along);
        }
        for (var i = 0u; i < HELD; i++) { // unroll
            let place = along + ((i * LANES) << params.team_log2);
            if EARLY_RUNS == 0u {
                fetch(i, row_start, min(place, params.len - LANES));
            }
            rescale(i, factors);
            if place < params.len {
                store_run(RESULT, row_start + place, row_start + params.len);
            }
        }
    }
}
