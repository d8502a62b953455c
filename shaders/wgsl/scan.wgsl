// The running join along each chunk of each line, continuing from the chunks before it.

#include "common/entry.wgsl"
#include "common/join.wgsl"
#include "common/lines.wgsl"
#include "common/runs.wgsl"

// Two copies, so that each step of a team's scan needs one barrier.
var<workgroup> shared_totals: array<Value, 2u * THREADS>;
// Only a result that is not packed passes through here.
var<workgroup> shared_results: array<Value, ANY_STRIDED * THREADS * LANES + 1u>;

// The join of all that precedes the chunk in the line of `lane`.
fn carry_into(job: Job, lane: u32) -> Value {
    if is_bound(CARRIES) && job.chunk > 0u && job.len > 0u {
        return load(CARRIES, job.index + lane - params.inner);
    }
    return identity();
}

// One thread walks down LANES neighbouring lines.
fn scan_across(job: Job) {
    var totals: array<Value, LANES>;
    var batch: array<Value, UNROLL * LANES>;
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        totals[lane] = carry_into(job, lane);
    }
    for (var done = 0u; done < job.len; done += UNROLL) {
        // All loads of a batch come before its stores, so they are in flight together.
        for (var i = 0u; i < UNROLL; i++) { // unroll
            load_run(SOURCE, job.start + min(done + i, job.len - 1u) * params.inner);
            for (var lane = 0u; lane < LANES; lane++) { // unroll
                batch[i * LANES + lane] = lane_of(SOURCE, lane);
            }
        }
        for (var i = 0u; i < UNROLL; i++) { // unroll
            for (var lane = 0u; lane < LANES; lane++) { // unroll
                totals[lane] = join(totals[lane], batch[i * LANES + lane]);
                set_lane(RESULT, lane, totals[lane]);
            }
            if done + i < job.len {
                store_run(RESULT, job.start + (done + i) * params.inner, params.count);
            }
        }
    }
}

// Stores the runs of a team, which start `done` into the chunk.
fn store_along(job: Job, thread: u32, done: u32) {
    let along = done + job.member * LANES;
    if pattern_of(RESULT) == PACKED {
        if along < job.len {
            store_run(RESULT, job.start + along, job.start + job.len);
        }
        return;
    }
    // Single stores coalesce only if neighbouring threads have neighbouring elements.
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        shared_results[thread * LANES + lane] = lane_of(RESULT, lane);
    }
    workgroupBarrier();
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        let place = (lane << params.team_log2) + job.member;
        if done + place < job.len {
            let a = shared_results[(thread - job.member) * LANES + place];
            store(RESULT, offset_of(RESULT) + job.start + done + place, a);
        }
    }
}

fn load_along(job: Job, along: u32) {
    if along < job.len {
        load_run(SOURCE, job.start + along);
    }
}

// A team moves along one line, a run for each thread at a time.
fn scan_along(job: Job, thread: u32) {
    let team = 1u << params.team_log2;
    var carry = carry_into(job, 0u);
    var side = 0u;
    load_along(job, job.member * LANES);
    for (var done = 0u; done < params.chunk_len; done += team * LANES) {
        // Lanes past the end hold anything, but only positions past the end depend on them.
        var total = identity();
        for (var lane = 0u; lane < LANES; lane++) { // unroll
            total = join(total, lane_of(SOURCE, lane));
            set_lane(RESULT, lane, total);
        }
        // The next run arrives during the team's scan.
        load_along(job, done + (team + job.member) * LANES);
        for (var span = 1u; span <= team; span *= 2u) {
            side = THREADS - side;
            shared_totals[side + thread] = total;
            workgroupBarrier();
            if job.member >= span {
                total = join(shared_totals[side + thread - span], total);
            }
        }
        var before = carry;
        if job.member > 0u {
            before = join(carry, shared_totals[side + thread - 1u]);
        }
        carry = join(carry, shared_totals[side + thread - job.member + team - 1u]);
        for (var lane = 0u; lane < LANES; lane++) { // unroll
            set_lane(RESULT, lane, join(before, lane_of(RESULT, lane)));
        }
        store_along(job, thread, done);
    }
}

fn run(group: u32, thread: u32) {
    let job = job_of(group, thread);
    if ACROSS != 0u {
        scan_across(job);
    } else {
        scan_along(job, thread);
    }
}
