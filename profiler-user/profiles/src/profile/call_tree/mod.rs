//! The call tree that the page, the store's index, the SVG and `top` are all made from.
//!
//! [`SymbolTree`] adds every stack to one, for the page and the index. [`CallTree::heaviest`] builds only the nodes
//! that will be shown, for the SVG and `top`.

mod heaviest;
pub(crate) mod symbol;
mod symbols;
mod tree;
mod view;

pub use symbol::{Symbol, distinct_keys};
pub use symbols::SymbolTree;
pub use tree::CallTree;
pub use view::{TreeRow, TreeView};
