// Each thread decodes one run of the result, which is a half or a quarter of a piece.

#include "common/entry.wgsl"
#include "common/quant.wgsl"

fn run(group: u32, thread: u32) {
    let position = (group * THREADS + thread) * LANES;
    if position >= params.count {
        return;
    }
    let place = position % BLOCK_LEN;
    let len = field_run(LOW_FIELD);
    let piece = place / len % PIECES;
    let own = (place / (len * PIECES) * len + place % len) / 16u;
    let portion = portion_at(position / BLOCK_LEN, own);
    let codes = codes_of(portion, piece);
    let pair = select(codes.zw, codes.xy, place % 16u < 8u);
    for (var quad = 0u; quad < LANES / 4u; quad++) { // unroll
        let word = select(pair.y, pair.x, (place / 4u + quad) % 2u == 0u);
        let weights = weights_of(word, line_of(portion, piece));
        for (var i = 0u; i < 4u; i++) { // unroll
            set_lane(RESULT, quad * 4u + i, from_float(weights[i]));
        }
    }
    store_run(RESULT, position, params.count);
}
