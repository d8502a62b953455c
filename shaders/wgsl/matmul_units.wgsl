// A product of half-precision matrices on matrix units, one tile of the result for each workgroup
// and EACH_M by EACH_N units of it for each subgroup.
//
// A slab of both operands, TILE_K deep, passes through shared memory, while the next two are on
// their way into registers. It keeps each operand's own orientation, so that all copies are of
// aligned octets; the units transpose as they load.

#include "common/product.wgsl"

// The octets in a line of each operand's slab. One more between lines spreads them over the banks.
const LEFT_ACROSS = (LEFT_FOLLOWS_K * TILE_K + (1u - LEFT_FOLLOWS_K) * TILE_M) / 8u;
const RIGHT_ACROSS = (RIGHT_FOLLOWS_K * TILE_K + (1u - RIGHT_FOLLOWS_K) * TILE_N) / 8u;
const LEFT_COUNT = TILE_M * TILE_K / 8u;
const RIGHT_COUNT = TILE_N * TILE_K / 8u;
const RIGHT_SLAB = LEFT_COUNT + LEFT_COUNT / LEFT_ACROSS;
const OCTETS = RIGHT_SLAB + RIGHT_COUNT + RIGHT_COUNT / RIGHT_ACROSS;
const LEFT_TURNS = (LEFT_COUNT + THREADS - 1u) / THREADS;
const TURNS = (RIGHT_COUNT + THREADS - 1u) / THREADS + LEFT_TURNS;

// Results leave through shared memory, one unit of each subgroup at a time.
const UNIT_QUADS = UNIT_M * UNIT_N / 4u;
const QUADS = THREADS / SUBGROUP * UNIT_QUADS;

#include "common/units.wgsl"

var<private> sums: array<SumUnit, EACH_M * EACH_N>;
var<private> rows: array<LeftUnit, EACH_M>;
var<private> columns: array<RightUnit, EACH_N>;
// The octet that a thread moves on each turn, and where it lies in the first slab, or at k = 0.
var<private> fetched: array<vec4u, TURNS>;
var<private> origins: array<u32, TURNS>;

fn slot_at(turn: u32) -> u32 { return select(RIGHT, LEFT, turn < LEFT_TURNS); }
fn across(slot: u32) -> u32 { return select(RIGHT_ACROSS, LEFT_ACROSS, slot == LEFT); }

// The line of its operand's slab that a thread moves an octet of on a turn.
fn line_at(turn: u32, thread: u32) -> u32 {
    let octets = across(slot_at(turn));
    let line = thread / octets;
    // Eight threads store at once. Two lines of four octets share no bank if they are four apart.
    let spread = line / 8u * 8u + line % 2u * 4u + line / 2u % 4u;
    let earlier = select(turn - LEFT_TURNS, turn, turn < LEFT_TURNS) * (THREADS / octets);
    return earlier + select(line, spread, octets == 4u && THREADS % 32u == 0u);
}

// The row or column at which that octet starts in the slab, and its k.
fn place_at(turn: u32, thread: u32) -> vec2u {
    let place = vec2u(line_at(turn, thread), thread % across(slot_at(turn)) * 8u);
    return select(place.yx, place, follows_k(slot_at(turn)));
}

// Where such a place lies in shared memory.
fn index_of(slot: u32, place: vec2u) -> u32 {
    let lying = select(place.yx, place, follows_k(slot));
    return select(RIGHT_SLAB, 0u, slot == LEFT) + lying.x * (across(slot) + 1u) + lying.y / 8u;
}

// The last place at which an octet starts on an axis of `len`, along which it runs or not.
fn last_start(len: u32, runs: bool) -> u32 { return select(len - 1u, (len - 1u) / 8u * 8u, runs); }

// Whether all of a slab's octets lie the same distance on from those of the slab before.
fn is_even(slot: u32) -> bool { return RAGGED_K == 0u && !is_folded(slot); }

// The octets from k = 0 to `k` in an operand that is not folded.
fn octets_to(slot: u32, k: u32) -> u32 {
    return select(k * u32(i32(term_stride(slot)) >> 3u), k / 8u, follows_k(slot));
}

fn find_origins(thread: u32, job: Job) {
    for (var turn = 0u; turn < TURNS; turn++) { // unroll
        let slot = slot_at(turn);
        let place = place_at(turn, thread);
        let side = min(job.corner[slot] + place.x, last_start(side_of(slot), !follows_k(slot)));
        var offset = side * side_stride(slot);
        // Not `select`: only a folded operand has sizes to divide by.
        if is_folded(slot) {
            offset = window_offset(side);
        }
        let own = select(0u, octets_to(slot, min(place.y, TILE_K - 1u)), is_even(slot));
        origins[turn] = (job.bases[slot] + offset) / 8u + own;
    }
}

// Coordinates are clamped, as a branch would make each load wait for the one before.
fn fetch_slab(thread: u32, first: u32) {
    for (var turn = 0u; turn < TURNS; turn++) { // unroll
        let slot = slot_at(turn);
        let own = min(first + place_at(turn, thread).y, last_start(params.k, follows_k(slot)));
        let k = select(own, min(first, params.k - TILE_K), is_even(slot));
        var offset = octets_to(slot, k);
        if is_folded(slot) {
            offset = tap_offset(k) / 8u;
        }
        fetched[turn] = read_vector(slot, (origins[turn] + offset) * 4u);
    }
}

// Puts what was fetched into shared memory, with zeros from `depth` on.
fn stage_slab(thread: u32, depth: u32) {
    for (var turn = 0u; turn < TURNS; turn++) { // unroll
        let count = select(RIGHT_COUNT, LEFT_COUNT, turn < LEFT_TURNS);
        let place = place_at(turn, thread);
        let words = select(fetched[turn], vec4u(0u), RAGGED_K != 0u && place.y >= depth);
        if count % THREADS == 0u || line_at(turn, thread) < count / across(slot_at(turn)) {
            put_octet(index_of(slot_at(turn), place), words);
        }
    }
}

// The first row and column, within the tile, of a subgroup's units.
fn corner_of(subgroup: u32) -> vec2u {
    let abreast = max(TILE_N / (EACH_N * UNIT_N), 1u);
    return vec2u(subgroup / abreast * EACH_M * UNIT_M, subgroup % abreast * EACH_N * UNIT_N);
}

fn load_units(own: vec2u, k: u32) {
    for (var i = 0u; i < EACH_M; i++) { // unroll
        let first = index_of(LEFT, vec2u(own.x + i * UNIT_M, k));
        rows[i] = left_unit(first, LEFT_ACROSS + 1u, follows_k(LEFT));
    }
    for (var j = 0u; j < EACH_N; j++) { // unroll
        let first = index_of(RIGHT, vec2u(own.y + j * UNIT_N, k));
        columns[j] = right_unit(first, RIGHT_ACROSS + 1u, follows_k(RIGHT));
    }
}

fn multiply_units() {
    for (var i = 0u; i < EACH_M * EACH_N; i++) { // unroll
        sums[i] = multiply_add(rows[i / EACH_N], columns[i % EACH_N], sums[i]);
    }
}

// Finishes one of a subgroup's units. Its number is not a constant, so that the program is compiled
// only once. The units are tried in turn, as a variable index would move them all to memory.
fn finish_unit(subgroup: u32, thread: u32, job: Job, number: u32) {
    for (var i = 0u; i < EACH_M * EACH_N; i++) { // unroll
        if i == number {
            put_sums(subgroup * UNIT_QUADS, UNIT_N / 4u, sums[i]);
        }
    }
    unit_barrier();
    let unit = vec2u(number / EACH_N * UNIT_M, number % EACH_N * UNIT_N);
    for (var turn = 0u; turn < (UNIT_QUADS + SUBGROUP - 1u) / SUBGROUP; turn++) { // unroll
        let quad = turn * SUBGROUP + thread % SUBGROUP;
        let within = vec2u(quad * 4u / UNIT_N, quad * 4u % UNIT_N);
        let place = job.corner + corner_of(subgroup) + unit + within;
        if UNIT_QUADS >= SUBGROUP || quad < UNIT_QUADS {
            finish_quad(job.matrix, place.x, place.y, quads[subgroup * UNIT_QUADS + quad]);
        }
    }
    unit_barrier();
}

fn run(group: u32, subgroup: u32, thread: u32) {
    let job = job_of(group);
    for (var i = 0u; i < EACH_M * EACH_N; i++) { // unroll
        sums[i] = no_sums();
    }
    find_origins(thread, job);
    fetch_slab(thread, job.begin);
    stage_slab(thread, job.end - job.begin);
    fetch_slab(thread, job.begin + TILE_K);
    workgroupBarrier();
    for (var first = job.begin; first < job.end; first += TILE_K) {
        for (var i = 0u; i < TILE_K / UNIT_K - 1u; i++) { // unroll
            load_units(corner_of(subgroup), i * UNIT_K);
            multiply_units();
        }
        // The slab's last products keep the units busy while it is replaced.
        load_units(corner_of(subgroup), TILE_K - UNIT_K);
        workgroupBarrier();
        stage_slab(thread, job.end - first - TILE_K);
        fetch_slab(thread, first + 2u * TILE_K);
        multiply_units();
        workgroupBarrier();
    }
    for (var number = 0u; number < EACH_M * EACH_N; number++) {
        finish_unit(subgroup, thread, job, number);
    }
}
