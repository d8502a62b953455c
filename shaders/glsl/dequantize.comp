// Each thread decodes one run of the result, which is a half or a quarter of a piece.

#include "common/entry.glsl"
#include "common/quant.glsl"

void run(uint group, uint thread) {
    uint position = (group * THREADS + thread) * LANES;
    if (position >= params.count) {
        return;
    }
    uint place = position % BLOCK_LEN;
    uint len = field_run(LOW_FIELD);
    uint piece = place / len % PIECES;
    uint own = (place / (len * PIECES) * len + place % len) / 16u;
    Portion portion = portion_at(position / BLOCK_LEN, own);
    uvec4 codes = codes_of(portion, piece);
    uvec2 pair = place % 16u < 8u ? codes.xy : codes.zw;
    [[unroll]] for (uint quad = 0u; quad < LANES / 4u; quad++) {
        uint word = (place / 4u + quad) % 2u == 0u ? pair.x : pair.y;
        vec4 weights = weights_of(word, line_of(portion, piece));
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            set_lane(RESULT, quad * 4u + i, from_float(weights[i]));
        }
    }
    store_run(RESULT, position, params.count);
}
