//! Plans convolutions.

use tercet_core::{Result, ScalarOp, Slide, ensure};
use tercet_shaders::{Code, ConvDirect, FIRST_OUTPUT, Format, ProductParams};

use super::repack::Blocks;
use super::tiles::Tiling;
use super::{Map, Operand, Planner, Sheet};
use crate::rules::{MAX_PART, Product, THREADS};

/// The three spatial sizes, innermost first.
fn spatial(operand: &Operand) -> [u32; 3] {
    let shape = operand.layout.shape();
    [1, 2, 3].map(|back| shape[shape.len() - back] as u32)
}

impl Planner<'_> {
    /// As a product for each group, of its filters with the windows of all images. The input is
    /// first copied with its padding and with channels in blocks, so that the windows can be read
    /// in aligned vectors, with no checks.
    pub(super) fn conv(
        &mut self,
        slides: &[Slide; 3],
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let (x, filters) = (&inputs[0], &inputs[1]);
        let [w, y] = [filters, output].map(|operand| operand.layout.shape());
        let (images, groups) = (y[0], x.layout.shape()[1] / w[1]);
        let (m, n, depth) = (w[0] / groups, y.count() / w[0], w.count() / w[0]);
        let size = Product { batch: groups, m, n, k: depth };
        let tile = self.rules.tile(
            size,
            self.rules.product_units(x.format, size, false, self.device),
            self.device,
        );
        let lanes = if tile.units.is_some() { 8 } else { 4 };

        let mut axes: Vec<_> = x.layout.axes().collect();
        let channel_stride = axes[1].1;
        axes.splice(1..2, [(groups, channel_stride * w[1] as isize), (w[1], channel_stride)]);
        let grouped = x.with_axes(axes)?;
        let crop = [0, 1, 2].map(|i| {
            (slides[i].start, slides[i].reach(y[2 + i], w[2 + i]).expect("the step has checked it"))
        });
        let of_input = Blocks { axis: 2, lanes, crop: Some(crop) };
        let of_filters = Blocks { axis: 1, lanes, crop: None };
        let has_room = [of_input.count(&grouped), of_filters.count(filters)]
            .into_iter()
            .all(|count| self.has_room(x.format, count));
        if !(has_room && self.rules.tiles_conv(size)) {
            // Its nested loops take up to ten turns for each element of a filter.
            let most = if self.device.software { MAX_PART / 4 } else { MAX_PART };
            ensure!(
                depth <= most,
                Limit,
                "conv",
                "the padded input is larger than a buffer, which limits a filter to {most} \
                 elements; these have {depth}"
            );
            self.conv_direct(slides, inputs, output);
            return Ok(());
        }

        let left = self.repack(filters, &of_filters)?;
        let right = self.repack(&grouped, &of_input)?;
        let (k, strides) = (left.layout.strides()[0], right.layout.strides());
        let over_result = |operand: &Operand, [group, filter]: [isize; 2]| {
            operand.with_axes([(images, 0), (groups, group), (m, filter), (n / images, 0)])
        };
        let steps = |step: fn(&Slide) -> usize| {
            [2, 1, 0].map(|i| (step(&slides[i]) as u32).wrapping_mul(strides[3 + i] as u32))
        };
        let [windows_x, windows_y, windows_z] = spatial(output);
        let [window_stride_x, window_stride_y, window_stride_z] = steps(|slide| slide.stride);
        let [taps_x, taps_y, taps_z] = spatial(filters);
        let [tap_stride_x, tap_stride_y, tap_stride_z] = steps(|slide| slide.dilation);
        let tiling = Tiling {
            size: Product { k: k as usize, ..size },
            tile,
            operands: [
                over_result(&left, [k * m as isize, 0])?,
                over_result(&right, [strides[1], 0])?,
            ],
            follows_k: [true; 2],
            packed: [true; 2],
            folded: lanes,
            params: ProductParams {
                left_stride_m: k as u32,
                left_stride_k: 1,
                right_stride_n: strides[0] as u32,
                right_stride_k: strides[2] as u32,
                windows_x,
                windows_y,
                windows_z,
                window_stride_x,
                window_stride_y,
                window_stride_z,
                taps_x,
                taps_y,
                taps_z,
                tap_stride_x,
                tap_stride_y,
                tap_stride_z,
                ..ProductParams::default()
            },
        };
        let Some(bias) = inputs.get(2) else { return self.tiles(&tiling, None, &[], output) };
        let step = bias.layout.strides()[0];
        let add = Map { code: Code::binary(ScalarOp::Add, Format::F32), program: None };
        self.tiles(&tiling, Some(add), &[over_result(bias, [step * m as isize, step])?], output)
    }

    fn conv_direct(&mut self, slides: &[Slide; 3], inputs: &[Operand], output: &Operand) {
        let [x, w, y] = [&inputs[0], &inputs[1], output].map(|operand| operand.layout.shape());
        let mut sheet = Sheet::beside(x, 4);
        sheet.work = y.count().saturating_mul(w.count() / w[0]) / 4;
        inputs.iter().enumerate().for_each(|(slot, input)| sheet.elements(slot, input));
        sheet.quads(FIRST_OUTPUT, output, output.packs_along(4, 4));
        let each = |field: fn(&Slide) -> u32| [2, 1, 0].map(|i| field(&slides[i]));
        let [windows_x, windows_y, windows_z] = spatial(output);
        let [taps_x, taps_y, taps_z] = spatial(&inputs[1]);
        let [start_x, start_y, start_z] = each(|slide| slide.start as u32);
        let [stride_x, stride_y, stride_z] = each(|slide| slide.stride as u32);
        let [dilation_x, dilation_y, dilation_z] = each(|slide| slide.dilation as u32);
        let launch = ConvDirect {
            threads: THREADS,
            filters: w[0] as u32,
            group_filters: (w[0] / (x[1] / w[1])) as u32,
            group_channels: w[1] as u32,
            windows_x,
            windows_y,
            windows_z,
            taps_x,
            taps_y,
            taps_z,
            start_x,
            start_y,
            start_z,
            stride_x,
            stride_y,
            stride_z,
            dilation_x,
            dilation_y,
            dilation_z,
        };
        let quads = y.count() / y[4] * y[4].div_ceil(4);
        self.launch(launch, sheet, quads.div_ceil(THREADS as usize));
    }
}
