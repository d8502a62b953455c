//! The kernels that work along elements, lines and rows.

use smallvec::SmallVec;

use crate::catalogue::declare::kernels;
use crate::catalogue::{Format, Join, Kernel, Launch, Reach};

kernels! {
    /// Runs a pointwise program.
    Pointwise = "pointwise", Program {
        reads: [input0, input1, input2, input3, input4, input5, input6],
        writes: [output0, output1, output2, output3],
        constants: {
            /// The width of a workgroup's tile in runs, or 0 to take runs in order.
            tile_runs: u32,
            /// How many neighbouring threads of a tile take the same run of successive rows.
            stacked_rows: u32,
        },
        params: {
            /// The number of rows, each as long as the innermost axis.
            rows,
            /// The number of tiles along a row.
            tiles_across,
        },
    }

    /// Reduces a program's results over each chunk of the middle axis.
    Reduce = "reduce", Program {
        reads: [input0, earlier_positions, input2, input3, input4, input5, input6],
        writes: [values, positions],
        constants: {
            /// How values are joined.
            join: Join,
            /// The format of the program's result.
            format: Format,
            /// Whether a run spans neighbouring lines.
            across: bool,
            /// The runs that a thread loads at a time.
            unroll: u32,
        },
        params: {
            /// The size of the first axis.
            outer,
            /// The size of the middle axis.
            len,
            /// The size of the last axis.
            inner,
            /// The number of chunks in a line.
            chunks,
            /// The length of a full chunk.
            chunk_len,
            /// The logarithm of the number of threads that share a chunk.
            team_log2,
        },
    }

    /// Scans each chunk of the middle axis, from the scanned totals of the chunks.
    Scan = "scan", Walk {
        reads: [source, carries],
        writes: [result],
        constants: {
            /// How values are joined.
            join: Join,
            /// The format of the values.
            format: Format,
            /// Whether a run spans neighbouring lines.
            across: bool,
            /// The runs that a thread loads at a time, if `across` is set.
            unroll: u32,
        },
        params: {
            /// The size of the first axis.
            outer,
            /// The size of the middle axis.
            len,
            /// The size of the last axis.
            inner,
            /// The number of chunks in a line.
            chunks,
            /// The length of a full chunk.
            chunk_len,
            /// The logarithm of the number of threads that share a chunk; 0 if `across` is set.
            team_log2,
        },
    }

    /// Takes the softmax of each row.
    Softmax = "softmax", Walk {
        reads: [source],
        writes: [result],
        constants: {
            /// The runs that a thread holds at a time.
            held: u32,
            /// Whether a row is longer than its team holds.
            streams: bool,
            /// Whether a row is exactly the innermost axis.
            one_axis: bool,
            /// Whether the result is the logarithm.
            logarithm: bool,
        },
        params: {
            /// The number of rows.
            rows,
            /// The length of a row, a multiple of the lanes.
            len,
            /// The logarithm of the number of threads that share a row.
            team_log2,
        },
    }

    /// Normalises each row.
    Norm = "norm", Walk {
        reads: [source, scale, bias],
        writes: [result],
        constants: {
            /// The runs that a thread holds at a time.
            held: u32,
            /// Whether a row is longer than its team holds.
            streams: bool,
            /// Whether a row is exactly the innermost axis.
            one_axis: bool,
            /// Whether the mean is subtracted.
            centre: bool,
        },
        params: {
            /// The number of rows.
            rows,
            /// The length of a row, a multiple of the lanes.
            len,
            /// The logarithm of the number of threads that share a row.
            team_log2,
            /// The bits of the `f32` that is added to the variance.
            epsilon,
        },
    }

    /// Takes the gradient of each row's norm.
    NormGradient = "norm_gradient", Walk {
        reads: [source, gradients, scale],
        writes: [result, statistics],
        constants: {
            /// Whether the mean is subtracted.
            centre: bool,
        },
        params: {
            /// The number of rows.
            rows,
            /// The length of a row, a multiple of the lanes.
            len,
            /// The logarithm of the number of threads that share a row.
            team_log2,
            /// The bits of the `f32` that is added to the variance.
            epsilon,
        },
    }
}
