//! A small satisfiability solver for calls: SAT over facts, refined by what values can really be.

mod circuit;
mod concrete;
mod facts;
mod groups;
mod linear;
mod lists;
mod nodes;
mod numbers;
mod problem;
mod search;
mod work;
mod world;

pub use circuit::{Lit, Rails};
pub use facts::{Fact, Flag, Mark, Test};
pub use groups::Groups;
pub use linear::Linear;
pub use lists::Body;
pub use nodes::{Content, Input, Node, Origin, Side, Sum, shape_of};
pub use numbers::Point;
pub use problem::{Distraction, Problem};
pub use search::{Doubt, Outcome};
pub use work::{STEPS, Work};
pub use world::{Held, World};
