// The running join along each chunk of each line, continuing from the chunks before it.

#include "common/entry.glsl"
#include "common/join.glsl"
#include "common/lines.glsl"
#include "common/runs.glsl"

// Two copies, so that each step of a team's scan needs one barrier.
shared Value shared_totals[2u * THREADS];
// Only a result that is not packed passes through here.
shared Value shared_results[ANY_STRIDED * THREADS * LANES + 1u];

// The join of all that precedes the chunk in the line of `lane`.
Value carry_into(Job job, uint lane) {
    if (is_bound(CARRIES) && job.chunk > 0u && job.len > 0u) {
        return load(CARRIES, job.index + lane - params.inner);
    }
    return identity();
}

// One thread walks down LANES neighbouring lines.
void scan_across(Job job) {
    Value totals[LANES];
    Value batch[UNROLL * LANES];
    [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
        totals[lane] = carry_into(job, lane);
    }
    for (uint done = 0u; done < job.len; done += UNROLL) {
        // All loads of a batch come before its stores, so they are in flight together.
        [[unroll]] for (uint i = 0u; i < UNROLL; i++) {
            load_run(SOURCE, job.start + min(done + i, job.len - 1u) * params.inner);
            [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
                batch[i * LANES + lane] = lane_of(SOURCE, lane);
            }
        }
        [[unroll]] for (uint i = 0u; i < UNROLL; i++) {
            [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
                totals[lane] = join(totals[lane], batch[i * LANES + lane]);
                set_lane(RESULT, lane, totals[lane]);
            }
            if (done + i < job.len) {
                store_run(RESULT, job.start + (done + i) * params.inner, params.count);
            }
        }
    }
}

// Stores the runs of a team, which start `done` into the chunk.
void store_along(Job job, uint thread, uint done) {
    uint along = done + job.member * LANES;
    if (pattern_of(RESULT) == PACKED) {
        if (along < job.len) {
            store_run(RESULT, job.start + along, job.start + job.len);
        }
        return;
    }
    // Single stores coalesce only if neighbouring threads have neighbouring elements.
    [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
        shared_results[thread * LANES + lane] = lane_of(RESULT, lane);
    }
    barrier();
    [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
        uint place = (lane << params.team_log2) + job.member;
        if (done + place < job.len) {
            Value a = shared_results[(thread - job.member) * LANES + place];
            store(RESULT, offset_of(RESULT) + job.start + done + place, a);
        }
    }
}

void load_along(Job job, uint along) {
    if (along < job.len) {
        load_run(SOURCE, job.start + along);
    }
}

// A team moves along one line, a run for each thread at a time.
void scan_along(Job job, uint thread) {
    uint team = 1u << params.team_log2;
    Value carry = carry_into(job, 0u);
    uint side = 0u;
    load_along(job, job.member * LANES);
    for (uint done = 0u; done < params.chunk_len; done += team * LANES) {
        // Lanes past the end hold anything, but only positions past the end depend on them.
        Value total = identity();
        [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
            total = join(total, lane_of(SOURCE, lane));
            set_lane(RESULT, lane, total);
        }
        // The next run arrives during the team's scan.
        load_along(job, done + (team + job.member) * LANES);
        for (uint span = 1u; span <= team; span *= 2u) {
            side = THREADS - side;
            shared_totals[side + thread] = total;
            barrier();
            if (job.member >= span) {
                total = join(shared_totals[side + thread - span], total);
            }
        }
        Value before = carry;
        if (job.member > 0u) {
            before = join(carry, shared_totals[side + thread - 1u]);
        }
        carry = join(carry, shared_totals[side + thread - job.member + team - 1u]);
        [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
            set_lane(RESULT, lane, join(before, lane_of(RESULT, lane)));
        }
        store_along(job, thread, done);
    }
}

void run(uint group, uint thread) {
    Job job = job_of(group, thread);
    if (ACROSS != 0u) {
        scan_across(job);
    } else {
        scan_along(job, thread);
    }
}
