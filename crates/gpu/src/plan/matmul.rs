//! Plans matrix products.

use smallvec::SmallVec;
use tercet_core::{Extent, MAX_RANK, Result, ScalarOp, merge_axes};
use tercet_shaders::{Code, FIRST_OUTPUT, Join, MatmulDirect, ProductParams};

use super::repack::Lines;
use super::tiles::Tiling;
use super::{MAX_ELEMENTS, Map, Operand, Planner, Sheet};
use crate::rules::{Form, Product, THREADS};

/// The operands of a batch of products, `[batch.., m, k]` and `[batch.., k, n]`.
struct Factors<'a> {
    left: &'a Operand,
    right: &'a Operand,
    size: Product,
    /// The strides of the left operand along m and k, and of the right along n and k.
    strides: [[isize; 2]; 2],
}

impl<'a> Factors<'a> {
    fn new(left: &'a Operand, right: &'a Operand) -> Self {
        let [(m, left_m), (k, left_k)] = last_two(left);
        let [(_, right_k), (n, right_n)] = last_two(right);
        let size = Product { batch: left.layout.count() / (m * k), m, n, k };
        Self { left, right, size, strides: [[left_m, left_k], [right_n, right_k]] }
    }

    /// Both operands over the batch axes and then `axes`: a size with each operand's stride.
    fn over(&self, axes: &[(usize, [isize; 2])]) -> Result<[Operand; 2]> {
        let batch = self.left.layout.rank() - 2;
        let over = |side: usize, operand: &Operand| {
            let own = axes.iter().map(|axis| (axis.0, axis.1[side]));
            operand.with_axes(operand.layout.axes().take(batch).chain(own))
        };
        Ok([over(0, self.left)?, over(1, self.right)?])
    }

    /// A matrix `[rows, k]` with adjacent columns and a vector `[1, k]`, if the factors are such.
    fn by_rows(&self) -> Result<Option<[Operand; 2]>> {
        let (Product { batch, m, n, k }, operands) = (self.size, [self.left, self.right]);
        let side = usize::from(m == 1);
        let ([between, along], [_, step]) = (self.strides[side], self.strides[1 - side]);
        if !(self.left.format.is_float() && batch == 1 && m.min(n) == 1 && along == 1) {
            return Ok(None);
        }
        let matrix = operands[side].with_axes([(m * n, between), (k, 1)])?;
        Ok(Some([matrix, operands[1 - side].with_axes([(1, 0), (k, step)])?]))
    }

    /// The axes m, n and k, for `over`.
    fn axes(&self) -> [(usize, [isize; 2]); 3] {
        let (Product { m, n, k, .. }, [left, right]) = (self.size, self.strides);
        [(m, [left[0], 0]), (n, [0, right[0]]), (k, [left[1], right[1]])]
    }
}

fn last_two(operand: &Operand) -> [(usize, isize); 2] {
    let (layout, rank) = (&operand.layout, operand.layout.rank());
    [rank - 2, rank - 1].map(|axis| (layout.shape()[axis], layout.strides()[axis]))
}

impl Planner<'_> {
    /// The product of the first two inputs, then `map` of it and the other inputs.
    pub(super) fn matmul(
        &mut self,
        map: Option<Map>,
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let factors = Factors::new(&inputs[0], &inputs[1]);
        let format = factors.left.format;
        if let Some([matrix, vector]) = factors.by_rows()?
            && self.rules.takes_matvec(factors.size)
        {
            return self.matvec(&[matrix], &vector, None, map, &inputs[2..], output);
        }
        let mut form = self.rules.matmul(factors.size, format.is_float());
        // A reduction walks every term, over one more axis than the result has.
        let walkable = output.layout.count().saturating_mul(factors.size.k) <= MAX_ELEMENTS
            && factors.left.layout.rank() < MAX_RANK;
        if form == Form::Reduction && !walkable {
            form = if format.is_float() { Form::Tiled } else { Form::Direct };
        }
        let others = &inputs[2..];
        let Some(map) = map else { return self.product(form, &factors, output) };

        if form != Form::Reduction {
            let operands = factors.over(&factors.axes()[..2])?;
            let shape = operands[0].layout.shape();
            let reshape = |other: &Operand| Some(other.with_layout(other.layout.reshape(shape)?));
            if let Some(others) = others.iter().map(reshape).collect::<Option<SmallVec<[_; 2]>>>() {
                if form == Form::Tiled {
                    return self.tiled(&factors, Some(map), &others, output);
                }
                self.direct(map, &factors, &operands, &others, output);
                return Ok(());
            }
        }
        let product = self.scratch(format, output.layout.count());
        self.product(form, &factors, &product)?;
        let shape = others.first().unwrap_or(output).layout.shape();
        let inputs: Vec<_> = [product.shaped(shape)].into_iter().chain(others.to_vec()).collect();
        self.pointwise(map, &inputs, &[output.shaped(shape)]);
        Ok(())
    }

    fn product(&mut self, form: Form, factors: &Factors, output: &Operand) -> Result<()> {
        match form {
            Form::Direct => {
                let operands = factors.over(&factors.axes()[..2])?;
                self.direct(Map::identity(), factors, &operands, &[], output);
                Ok(())
            }
            Form::Reduction => self.sum_of_products(factors, output),
            Form::Tiled => self.tiled(factors, None, &[], output),
        }
    }

    fn direct(
        &mut self,
        map: Map,
        factors: &Factors,
        operands: &[Operand; 2],
        others: &[Operand],
        output: &Operand,
    ) {
        let (count, k) = (output.layout.count(), factors.size.k);
        let mut sheet = Sheet::over(operands[0].layout.shape(), 1);
        sheet.work = count.saturating_mul(k);
        sheet.map(map);
        operands
            .iter()
            .chain(others)
            .enumerate()
            .for_each(|(slot, input)| sheet.elements(slot, input));
        sheet.elements(FIRST_OUTPUT, output);
        let [left_step, right_step] = factors.strides.map(|strides| strides[1] as u32);
        let unroll = if k > 4 { 16 } else { 4 };
        let launch =
            MatmulDirect { threads: THREADS, unroll, depth: k as u32, left_step, right_step };
        self.launch(launch, sheet, count.div_ceil(THREADS as usize));
    }

    /// Puts k where the walk follows the memory of the larger operand.
    fn sum_of_products(&mut self, factors: &Factors, output: &Operand) -> Result<()> {
        let (Product { batch, m, n, k }, [rows, columns, depth]) = (factors.size, factors.axes());
        let [along_side, along_k] = factors.strides[usize::from(n >= m)].map(isize::unsigned_abs);
        let (axes, inner) = match () {
            () if along_k <= along_side => ([rows, columns, depth], 1),
            () if n >= m => ([rows, depth, columns], n),
            () => ([depth, rows, columns], m * n),
        };
        let mut inputs = factors.over(&axes)?;
        merge_axes(&mut inputs.each_mut().map(|input| &mut input.layout));
        let map = Map { code: Code::binary(ScalarOp::Mul, factors.left.format), program: None };
        let extent = Extent { outer: batch * m * n / inner, len: k, inner };
        self.reduce(map, Join::Sum, &inputs, extent, output);
        Ok(())
    }

    fn tiled(
        &mut self,
        factors: &Factors,
        map: Option<Map>,
        others: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let (size, rank) = (factors.size, factors.left.layout.rank());
        let mut operands = [factors.left, factors.right].map(Operand::clone);
        let follows_k =
            factors.strides.map(|[side, depth]| depth.unsigned_abs() <= side.unsigned_abs());
        // The axis along which each operand is read.
        let axes = [rank - 2 + usize::from(follows_k[0]), rank - 1 - usize::from(follows_k[1])];

        // Matrix units take aligned octets. Other operands are copied.
        let awkward = [0, 1].map(|side| {
            let (operand, axis) = (&operands[side], axes[side]);
            (!operand.packs_along(axis, 8)).then(|| Lines::of(operand, axis))
        });
        let copies = || awkward.iter().flatten();
        let has_room = |lines: &Lines| self.has_room(lines.distinct.format, lines.count());
        let (format, copied) = (operands[0].format, copies().next().is_some());
        let units = self.rules.product_units(format, size, copied, self.device);
        let tile = self.rules.tile(size, units.filter(|_| copies().all(has_room)), self.device);
        for (operand, lines) in operands.iter_mut().zip(&awkward) {
            if let Some(lines) = lines.as_ref().filter(|_| tile.units.is_some()) {
                *operand = self.align(operand, lines)?;
            }
        }

        let factors = Factors::new(&operands[0], &operands[1]);
        let [[left_stride_m, left_stride_k], [right_stride_n, right_stride_k]] =
            factors.strides.map(|strides| strides.map(|stride| stride as u32));
        let tiling = Tiling {
            size,
            tile,
            operands: factors.over(&[(size.m, [0; 2]), (size.n, [0; 2])])?,
            follows_k,
            packed: [0, 1].map(|side| operands[side].packs_along(axes[side], 4)),
            folded: 0,
            params: ProductParams {
                left_stride_m,
                left_stride_k,
                right_stride_n,
                right_stride_k,
                ..ProductParams::default()
            },
        };
        self.tiles(&tiling, map, others, output)
    }
}
