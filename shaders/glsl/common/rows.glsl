// Rescales each row by a summary of that row. A team of threads takes a row, in blocks of HELD runs
// for each thread. A row of one block stays in registers, so it is read only once.
//
// The including kernel defines what a summary is, and how an element is rescaled.

#include "common/runs.glsl"

// The summary of the first `count` elements in `held`, and of two parts together.
vec3 summarise(uint count);
vec3 merge(vec3 a, vec3 b);
// Turns a row's summary into what `rescale` needs.
vec2 conclude(vec3 summary);
// Loads what else run `number` of `held` needs, which lies `place` into its row.
void fetch(uint number, uint row_start, uint place);
// Sets the result's lanes from that run.
void rescale(uint number, vec2 factors);

// With registers to spare, runs are fetched before the summary, so that nothing waits for them.
const uint EARLY_RUNS = HELD * (1u - STREAMS) * (3u / (HELD + 1u));

float held[HELD * LANES];
shared vec3 shared_summaries[THREADS];

// Loads the run that lies `place` into a row. Single elements cannot afford a division each.
void load_from_row(uint slot, uint row_start, uint place) {
    if (LANES == 1u && ONE_AXIS != 0u) {
        set_lane(slot, 0u, load(slot, locate(slot, row_start) + place * stride_of(slot, 0u)));
    } else {
        load_run(slot, row_start + place);
    }
}

// Loads a thread's runs of one block, the first of them `along` its row. Returns how many of
// their elements lie in the row.
uint hold(uint row_start, uint along) {
    uint count = 0u;
    [[unroll]] for (uint i = 0u; i < HELD; i++) {
        uint place = along + ((i * LANES) << params.team_log2);
        load_from_row(SOURCE, row_start, min(place, params.len - LANES));
        count += place < params.len ? LANES : 0u;
        [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
            held[i * LANES + lane] = to_float(lane_of(SOURCE, lane));
        }
    }
    return count;
}

void run(uint group, uint thread) {
    uint team = 1u << params.team_log2;
    uint member = thread & (team - 1u);
    uint row = group * (THREADS >> params.team_log2) + (thread >> params.team_log2);
    uint row_start = min(row, params.rows - 1u) * params.len;
    uint block = HELD * LANES * team;

    [[unroll]] for (uint i = 0u; i < EARLY_RUNS; i++) {
        uint place = (member + (i << params.team_log2)) * LANES;
        fetch(i, row_start, min(place, params.len - LANES));
    }
    vec3 summary = summarise(hold(row_start, member * LANES));
    if (STREAMS != 0u) {
        for (uint done = block; done < params.len; done += block) {
            summary = merge(summary, summarise(hold(row_start, done + member * LANES)));
        }
    }
    shared_summaries[thread] = summary;
    for (uint span = team / 2u; span > 0u; span /= 2u) {
        barrier();
        if (member < span) {
            summary = merge(summary, shared_summaries[thread + span]);
            shared_summaries[thread] = summary;
        }
    }
    barrier();
    if (row >= params.rows) {
        return;
    }

    vec2 factors = conclude(shared_summaries[thread - member]);
    for (uint done = 0u; done < (STREAMS != 0u ? params.len : 1u); done += block) {
        uint along = done + member * LANES;
        if (STREAMS != 0u) {
            hold(row_start, along);
        }
        [[unroll]] for (uint i = 0u; i < HELD; i++) {
            uint place = along + ((i * LANES) << params.team_log2);
            if (EARLY_RUNS == 0u) {
                fetch(i, row_start, min(place, params.len - LANES));
            }
            rescale(i, factors);
            if (place < params.len) {
                store_run(RESULT, row_start + place, row_start + params.len);
            }
        }
    }
}
