//! Parameters and constants that several kernels have.

use super::declare::shared;

shared! {
    /// A product that is computed in tiles. The walk is over its result.
    ProductParams {
        /// The rows of the result.
        m,
        /// Its columns.
        n,
        /// The number of terms in each sum.
        k,
        /// The number of parts that k is split into, each with a result of its own.
        parts,
        /// The length of a full part, a multiple of `tile_k`.
        part_len,
        /// The left operand's stride along m.
        left_stride_m,
        /// Its stride along k.
        left_stride_k,
        /// The right operand's stride along n, or between images if it is folded.
        right_stride_n,
        /// Its stride along k, or between blocks of channels if it is folded.
        right_stride_k,
        /// The results of one image. This and the rest are for a folded operand.
        image_len,
        /// The number of windows along the innermost spatial axis.
        windows_x,
        /// Along the next.
        windows_y,
        /// Along the outermost.
        windows_z,
        /// Their stride along the innermost spatial axis.
        window_stride_x,
        /// Along the next.
        window_stride_y,
        /// Along the outermost.
        window_stride_z,
        /// The number of taps along the innermost spatial axis.
        taps_x,
        /// Along the next.
        taps_y,
        /// Along the outermost.
        taps_z,
        /// Their stride along the innermost spatial axis.
        tap_stride_x,
        /// Along the next.
        tap_stride_y,
        /// Along the outermost.
        tap_stride_z,
    }
}

shared! {
    /// Attention. The walk is over the queries.
    AttentionParams {
        /// The number of keys.
        keys,
        /// The length of a value.
        width,
        /// The bits of the `f32` factor of the scores.
        scale,
        /// How many keys past its own position a query sees, in two's complement.
        causal_offset,
        /// The number of parts that the keys are split into, each with a result of its own.
        parts,
        /// The length of a full part, a multiple of the kernel's block.
        part_len,
    }
}

shared! {
    /// A product of a matrix's rows with a few vectors. The walk is over its result.
    MatvecParams {
        /// The number of rows.
        rows,
        /// The length of a row.
        len,
        /// The number of vectors.
        vectors,
        /// The stride between them.
        vector_stride,
    }
}

shared! {
    /// A workgroup of attention in register tiles.
    BlockConstants {
        /// Its own lines: four for each team.
        rows,
        /// The threads in a team.
        members,
        /// The lines of a block that each member takes.
        each_keys,
        /// The quads of a line that each member sums.
        each_quads,
        /// The quads of features that are in shared memory at a time.
        depth,
        /// The whole lines that are.
        value_lines,
    }
}

shared! {
    /// A workgroup of attention on matrix units.
    HeadConstants {
        /// The threads in a subgroup.
        subgroup,
        /// The rows of a unit's product.
        unit_m,
        /// Its columns.
        unit_n,
        /// Its depth.
        unit_k,
        /// The rows of the workgroup.
        rows,
        /// The units of rows that each subgroup takes.
        each_m,
        /// The keys in a block.
        tile_keys,
        /// Whole units that hold a head's features, and its values.
        tile_width,
    }
}

shared! {
    /// A quantised format, as `tercet_core::scheme` describes it. A field is its first byte, its
    /// bits and its run, from the lowest byte of a word up.
    SchemeConstants {
        /// The weights in a block.
        block_len,
        /// The bytes of its body.
        body_size,
        /// The bytes of its head.
        head_size,
        /// The weights whose low bits share a byte.
        pieces,
        /// The low bits of the codes.
        low_field,
        /// The bits above those, or 0.
        high_field,
        /// What is taken from a code to give its level. Codes are signed if it is 128.
        bias,
        /// The first four entries of a table of levels.
        table_0,
        /// The next four.
        table_1,
        /// The next four.
        table_2,
        /// The last four, or 0 if there is no table.
        table_3,
        /// The weights in a group.
        group_len,
        /// The form of the scales: the number of a variant of `Scales`.
        scaling,
        /// Their bytes, or their low bits.
        scale_field,
        /// Their high bits.
        high_scale_field,
        /// The byte of the `f16` factor, or all ones for a power of two.
        factor_at,
        /// Whether a second factor follows.
        second,
    }
}
