//! The work limit. It counts steps and not time, so an answer never depends on the machine's load.

use std::cell::Cell;
use std::rc::Rc;

/// The steps that one tool's questions may take, unless more are asked for.
pub const STEPS: u64 = 50_000_000;
/// A whole run may take this many times one tool's limit.
const TOOLS: u64 = 8;

/// The steps that are left. Clones share one count.
#[derive(Clone, Debug)]
pub struct Work {
    /// The steps that each tool may take.
    pub limit: u64,
    run: Rc<Cell<u64>>,
    tool: Rc<Cell<u64>>,
}

impl Work {
    /// The allowance of a whole run, in which each tool may take `limit` steps.
    pub fn new(limit: u64) -> Work {
        Work { limit, run: Rc::new(Cell::new(limit.saturating_mul(TOOLS))), tool: Rc::new(Cell::new(limit)) }
    }

    /// One tool's share, which also draws on the run's.
    pub fn for_tool(&self) -> Work {
        Work { tool: Rc::new(Cell::new(self.limit)), ..self.clone() }
    }

    /// Takes `steps`, and says whether any are left.
    pub fn spend(&self, steps: usize) -> bool {
        for left in [&self.run, &self.tool] {
            left.set(left.get().saturating_sub(steps as u64));
        }
        !self.is_spent()
    }

    /// Whether the limit is reached.
    pub fn is_spent(&self) -> bool {
        self.run.get() == 0 || self.tool.get() == 0
    }
}
