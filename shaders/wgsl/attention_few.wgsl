// Attention for four rows at a time, as in decoding, where loading the keys is all the work. Keys
// and values go straight to the threads that use them, and the rows are the lanes of vectors.
//
// For the scores, four threads share each key of a block. For the sums, a stripe of QUADS threads
// takes its share of the values, with a running softmax of its own. The stripes join at the end.

#include "common/entry.wgsl"
#include "common/means.wgsl"

const BLOCK = THREADS / 4u;
const STRIPES = (THREADS + QUADS - 1u) / QUADS;
// The quads of keys that a thread takes in a block, and of values.
const EACH = (QUADS + 3u) / 4u;

// A feature of all four queries, for each lane of each quad.
var<workgroup> features: array<vec4f, 4u * QUADS>;
// The threads' parts of the dot products, and in the end their sums for each row.
var<workgroup> shares: array<vec4f, 4u * THREADS>;
var<workgroup> scores: array<f32, THREADS>;
// The references of each stripe, then its totals.
var<workgroup> stripes: array<vec4f, 2u * STRIPES>;
var<private> fetched_keys: array<vec4u, EACH>;
var<private> fetched_values: array<vec4u, EACH>;
var<private> sums: array<vec4f, 4>;
var<private> references: vec4f;
var<private> totals: vec4f;

fn fetch_keys(thread: u32, job: Job, block: u32) {
    for (var i = 0u; i < EACH; i++) { // unroll
        fetched_keys[i] = fetch_from(KEYS, job, block + thread / 4u, thread % 4u * 4u + i * 16u);
    }
}

fn fetch_values(thread: u32, job: Job, block: u32) {
    for (var i = 0u; i < EACH; i++) { // unroll
        let key = block + thread / QUADS + i * STRIPES;
        fetched_values[i] = fetch_from(VALUES, job, key, thread % QUADS * 4u);
    }
}

fn stage_queries(thread: u32, job: Job) {
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        var rows: mat4x4f;
        for (var i = 0u; i < 4u; i++) { // unroll
            rows[i] = load_quad(QUERIES, job, job.corner.x + i, quad * 4u);
        }
        rows = transpose(rows);
        for (var i = 0u; i < 4u; i++) { // unroll
            features[i * QUADS + quad] = rows[i];
        }
    }
}

fn multiply_keys(thread: u32) -> vec4f {
    var products = vec4f(0.0);
    for (var j = 0u; j < EACH; j++) { // unroll
        let quad = thread % 4u + j * 4u;
        let key = quad_of(KEYS, fetched_keys[j], quad * 4u);
        for (var i = 0u; i < 4u; i++) { // unroll
            products = fma(features[i * QUADS + quad], vec4f(key[i]), products);
        }
    }
    return products;
}

// Values from the job's end on are zeros: a cache may hold anything there.
fn add_values(thread: u32, count: u32) {
    var own: array<vec4f, EACH>;
    var peaks = references;
    for (var j = 0u; j < EACH; j++) { // unroll
        let first = (thread / QUADS + j * STRIPES) * 4u;
        own[j] = vec4f(scores[first], scores[first + 1u], scores[first + 2u], scores[first + 3u]);
        peaks = max(peaks, own[j]);
    }
    let factors = exp(references - peaks);
    references = peaks;
    totals *= factors;
    for (var i = 0u; i < 4u; i++) { // unroll
        sums[i] *= factors[i];
    }
    for (var j = 0u; j < EACH; j++) { // unroll
        let weights = exp(own[j] - references);
        let present = thread / QUADS + j * STRIPES < count;
        let values = select(vec4f(0.0), widen(VALUES, fetched_values[j]), present);
        totals += weights;
        for (var i = 0u; i < 4u; i++) { // unroll
            sums[i] = fma(vec4f(weights[i]), values, sums[i]);
        }
    }
}

fn join_stripes(job: Job, row: u32, quad: u32) {
    var top = no_reference();
    for (var i = 0u; i < STRIPES; i++) { // unroll
        top = max(top, stripes[i][row]);
    }
    var sum = vec4f(0.0);
    var total = 0.0;
    for (var i = 0u; i < STRIPES; i++) { // unroll
        let factor = exp(stripes[i][row] - top);
        sum = fma(vec4f(factor), shares[row * THREADS + i * QUADS + quad], sum);
        total = fma(factor, stripes[STRIPES + i][row], total);
    }
    finish_quad(job, job.corner.x + row, quad * 4u, sum, vec2f(top, total));
}

fn run(group: u32, thread: u32) {
    let job = job_of(group, QUADS * 4u);
    fetch_keys(thread, job, job.begin);
    fetch_values(thread, job, job.begin);
    stage_queries(thread, job);
    // A thread makes the score of one row for its key.
    let seen = min(seen_by(job.corner.x + thread % 4u), job.end);
    let masks = row_start(MASK, job, job.corner.x + thread % 4u);
    for (var i = 0u; i < 4u; i++) { // unroll
        sums[i] = vec4f(0.0);
    }
    references = vec4f(no_reference());
    totals = vec4f(0.0);
    workgroupBarrier();

    for (var block = job.begin; block < job.end; block += BLOCK) {
        shares[thread] = multiply_keys(thread);
        fetch_keys(thread, job, block + BLOCK);
        workgroupBarrier();
        var product = 0.0;
        for (var i = 0u; i < 4u; i++) { // unroll
            product += shares[thread / 4u * 4u + i][thread % 4u];
        }
        scores[thread] = score_of(product, block + thread / 4u, seen, masks);
        workgroupBarrier();
        add_values(thread, job.end - block);
        fetch_values(thread, job, block + BLOCK);
    }

    for (var i = 0u; i < 4u; i++) { // unroll
        shares[i * THREADS + thread] = sums[i];
    }
    if thread % QUADS == 0u {
        stripes[thread / QUADS] = references;
        stripes[STRIPES + thread / QUADS] = totals;
    }
    workgroupBarrier();
    for (var index = thread; index < 4u * QUADS; index += THREADS) {
        join_stripes(job, index / QUADS, index % QUADS);
    }
}
