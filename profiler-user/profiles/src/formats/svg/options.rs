//! What a user can choose about a flame graph.

/// The usual width in pixels.
pub(super) const WIDTH: usize = 1200;

/// How a flame graph is drawn.
///
/// Start from [`Default`] and set the fields that you need.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FlameGraphOptions {
    /// The heading, in place of `CPU flame graph`.
    pub title: Option<String>,
    /// A line below the heading.
    pub subtitle: Option<String>,
    /// Turns the graph over: the root is at the bottom, not at the top.
    pub inverted: bool,
    /// Merges stacks from their leaves, so that the first row has the functions that spent the time.
    pub reversed: bool,
    /// Boxes narrower than this percentage of the whole are left out. By default it is about 0.01.
    pub min_width: Option<f64>,
    /// A fixed width in pixels, from 300 to 100,000. By default the graph takes the browser's.
    pub width: Option<u32>,
    /// What the counts are called, in place of `samples`.
    pub count_name: Option<String>,
}

impl FlameGraphOptions {
    pub(super) fn pixels(&self) -> usize {
        self.width.map_or(WIDTH, |width| width.clamp(300, 100_000) as usize)
    }
}
