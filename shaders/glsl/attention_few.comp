// Attention for four rows at a time, as in decoding, where loading the keys is all the work. Keys
// and values go straight to the threads that use them, and the rows are the lanes of vectors.
//
// For the scores, four threads share each key of a block. For the sums, a stripe of QUADS threads
// takes its share of the values, with a running softmax of its own. The stripes join at the end.

#include "common/entry.glsl"
#include "common/means.glsl"

const uint BLOCK = THREADS / 4u;
const uint STRIPES = (THREADS + QUADS - 1u) / QUADS;
// The quads of keys that a thread takes in a block, and of values.
const uint EACH = (QUADS + 3u) / 4u;

// A feature of all four queries, for each lane of each quad.
shared vec4 features[4u * QUADS];
// The threads' parts of the dot products, and in the end their sums for each row.
shared vec4 shares[4u * THREADS];
shared float scores[THREADS];
// The references of each stripe, then its totals.
shared vec4 stripes[2u * STRIPES];
uvec4 fetched_keys[EACH];
uvec4 fetched_values[EACH];
vec4 sums[4];
vec4 references;
vec4 totals;

void fetch_keys(uint thread, Job job, uint block) {
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        fetched_keys[i] = fetch_from(KEYS, job, block + thread / 4u, thread % 4u * 4u + i * 16u);
    }
}

void fetch_values(uint thread, Job job, uint block) {
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        uint key = block + thread / QUADS + i * STRIPES;
        fetched_values[i] = fetch_from(VALUES, job, key, thread % QUADS * 4u);
    }
}

void stage_queries(uint thread, Job job) {
    for (uint quad = thread; quad < QUADS; quad += THREADS) {
        mat4 rows;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            rows[i] = load_quad(QUERIES, job, job.corner.x + i, quad * 4u);
        }
        rows = transpose(rows);
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            features[i * QUADS + quad] = rows[i];
        }
    }
}

vec4 multiply_keys(uint thread) {
    vec4 products = vec4(0.0);
    [[unroll]] for (uint j = 0u; j < EACH; j++) {
        uint quad = thread % 4u + j * 4u;
        vec4 key = quad_of(KEYS, fetched_keys[j], quad * 4u);
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            products = fma(features[i * QUADS + quad], vec4(key[i]), products);
        }
    }
    return products;
}

// Values from the job's end on are zeros: a cache may hold anything there.
void add_values(uint thread, uint count) {
    vec4 own[EACH];
    vec4 peaks = references;
    [[unroll]] for (uint j = 0u; j < EACH; j++) {
        uint first = (thread / QUADS + j * STRIPES) * 4u;
        own[j] = vec4(scores[first], scores[first + 1u], scores[first + 2u], scores[first + 3u]);
        peaks = max(peaks, own[j]);
    }
    vec4 factors = exp(references - peaks);
    references = peaks;
    totals *= factors;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        sums[i] *= factors[i];
    }
    [[unroll]] for (uint j = 0u; j < EACH; j++) {
        vec4 weights = exp(own[j] - references);
        bool present = thread / QUADS + j * STRIPES < count;
        vec4 values = present ? widen(VALUES, fetched_values[j]) : vec4(0.0);
        totals += weights;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            sums[i] = fma(vec4(weights[i]), values, sums[i]);
        }
    }
}

void join_stripes(Job job, uint row, uint quad) {
    float top = no_reference();
    [[unroll]] for (uint i = 0u; i < STRIPES; i++) {
        top = max(top, stripes[i][row]);
    }
    vec4 sum = vec4(0.0);
    float total = 0.0;
    [[unroll]] for (uint i = 0u; i < STRIPES; i++) {
        float factor = exp(stripes[i][row] - top);
        sum = fma(vec4(factor), shares[row * THREADS + i * QUADS + quad], sum);
        total = fma(factor, stripes[STRIPES + i][row], total);
    }
    finish_quad(job, job.corner.x + row, quad * 4u, sum, vec2(top, total));
}

void run(uint group, uint thread) {
    Job job = job_of(group, QUADS * 4u);
    fetch_keys(thread, job, job.begin);
    fetch_values(thread, job, job.begin);
    stage_queries(thread, job);
    // A thread makes the score of one row for its key.
    uint seen = min(seen_by(job.corner.x + thread % 4u), job.end);
    uint masks = row_start(MASK, job, job.corner.x + thread % 4u);
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        sums[i] = vec4(0.0);
    }
    references = vec4(no_reference());
    totals = vec4(0.0);
    barrier();

    for (uint block = job.begin; block < job.end; block += BLOCK) {
        shares[thread] = multiply_keys(thread);
        fetch_keys(thread, job, block + BLOCK);
        barrier();
        float product = 0.0;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            product += shares[thread / 4u * 4u + i][thread % 4u];
        }
        scores[thread] = score_of(product, block + thread / 4u, seen, masks);
        barrier();
        add_values(thread, job.end - block);
        fetch_values(thread, job, block + BLOCK);
    }

    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        shares[i * THREADS + thread] = sums[i];
    }
    if (thread % QUADS == 0u) {
        stripes[thread / QUADS] = references;
        stripes[STRIPES + thread / QUADS] = totals;
    }
    barrier();
    for (uint index = thread; index < 4u * QUADS; index += THREADS) {
        join_stripes(job, index / QUADS, index % QUADS);
    }
}
