//! The rules for products of a matrix's rows with vectors.

use tercet_core::Quant;
use tercet_core::scheme::Levels;
use tercet_shaders::Format;

use super::{BUSY_THREADS, MAX_SERIAL, Product, Rules, THREADS};
use crate::driver::Capabilities;

/// How the rows of such a product are shared out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Teams {
    pub(crate) threads: u32,
    /// The threads that share some rows.
    pub(crate) team: u32,
    /// The number of those rows.
    pub(crate) rows: u32,
}

impl Rules {
    /// Whether teams take a product with one vector. A reduction can also split its few long rows.
    pub(crate) fn takes_matvec(&self, Product { m, n, k, .. }: Product) -> bool {
        let usual = k > 64 && (k <= 1 << 13 || m * n >= 256);
        k <= 4 * THREADS as usize * MAX_SERIAL && self.matmul.map_or(usual, |form| form == 3)
    }

    /// The teams for `results` rows that are `runs` loads long, and the loads that a thread makes
    /// at a time. While the device has threads to spare, each makes one.
    pub(crate) fn matvec(&self, results: usize, runs: usize) -> (Teams, u32) {
        let few = results.saturating_mul(runs) <= BUSY_THREADS && runs <= THREADS as usize;
        let unroll = self.unroll.unwrap_or(if few { 1 } else { 4 });
        (self.teams(results, runs.div_ceil(unroll as usize), 2), unroll)
    }

    /// The teams for `results` quantised rows that are `portions` loads long. Decoding bounds them,
    /// so with work to spare a thread takes several, which share the cost of joining its sums.
    pub(crate) fn quant_matvec(&self, results: usize, portions: usize) -> Teams {
        let each = (results.saturating_mul(portions) / (3 * BUSY_THREADS)).clamp(1, 4);
        let most = (BUSY_THREADS / results).max(64);
        self.teams(results, portions.div_ceil(each).min(most), 4)
    }

    /// Whether a quantised product takes scales and shifts out of its sums. A code times an f16 is
    /// exact and in range, if the device keeps subnormal halves.
    pub(crate) fn factors(&self, quant: Quant, vectors: Format, device: &Capabilities) -> bool {
        let legal = vectors == Format::F16 && !matches!(quant.scheme().levels, Levels::Table(_));
        legal && self.factored.map_or(device.rounds_halves, |factored| factored == 1)
    }

    /// A team has a thread for each of `turns`, and as many rows as leave the device busy.
    fn teams(&self, results: usize, turns: usize, most_rows: usize) -> Teams {
        let usual = turns.next_power_of_two().min(THREADS as usize).ilog2();
        let team = 1u32 << self.team_log2.unwrap_or(usual).max(3);
        let rows = (results.saturating_mul(team as usize) / (BUSY_THREADS / 4)).clamp(1, most_rows);
        Teams { threads: team.max(128), team, rows: self.team_rows.unwrap_or(1 << rows.ilog2()) }
    }
}

impl Teams {
    /// The workgroups for a matrix of `rows` and this many vectors.
    pub(crate) fn groups(&self, rows: usize, vectors: usize) -> usize {
        (rows.div_ceil(self.rows as usize) * vectors).div_ceil((self.threads / self.team) as usize)
    }
}
