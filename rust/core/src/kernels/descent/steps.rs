//! Many walks down trees, in step and without branches.

use std::ops::Range;

use crate::kernels::prefetch;

/// The most pairs of a row and a tree that walk together.
pub const WALKS: usize = 64;
const UNROLLED: usize = 8;
/// The first levels are in the cache or on their way, so one pass takes them all.
const TOP_LEVELS: usize = 3;

/// The `column` of a step that the caller decides.
pub const OTHER: u32 = u32::MAX;

/// A walk goes to `left` if its row's key in `column` is below `cut`, and else to the next step.
/// A leaf is its own `left`, with a cut that its column never reaches.
#[derive(Clone, Copy)]
pub struct Step {
    pub cut: u64,
    /// The column and `left`, which one load then serves.
    link: u64,
}

impl Step {
    pub fn new(cut: u64, column: u32, left: u32) -> Self {
        Self { cut, link: u64::from(left) << 32 | u64::from(column) }
    }

    #[inline(always)]
    fn column(&self) -> u32 {
        self.link as u32
    }

    #[inline(always)]
    fn left(&self) -> u32 {
        (self.link >> 32) as u32
    }
}

/// The row of keys that each walk follows: the same for all, or one for each.
pub struct Rows<'a, const COUNT: usize> {
    keys: &'a [u64],
    width: usize,
    starts: [u32; COUNT],
}

impl<'a, const COUNT: usize> Rows<'a, COUNT> {
    /// The walks take the first `n_rows` rows of `keys` in turn.
    #[inline(always)]
    pub fn new(keys: &'a [u64], width: usize, n_rows: usize) -> Self {
        assert!(n_rows > 0 && n_rows * width <= keys.len());
        let mut rows = (0..n_rows).cycle();
        let start = |_| (rows.next().unwrap_or(0) * width) as u32;
        Self { keys, width, starts: std::array::from_fn(start) }
    }
}

/// Steps that lead only to each other.
pub struct Steps {
    steps: Vec<Step>,
    /// By tree.
    roots: Vec<u32>,
    /// Above every column but [`OTHER`].
    width: usize,
    has_others: bool,
}

impl Steps {
    pub fn new(mut steps: Vec<Step>, roots: Vec<u32>) -> Self {
        let (end, mut width, mut has_others) = (steps.len(), 1, false);
        assert!(roots.iter().all(|&root| (root as usize) < end));
        for step in &steps {
            assert!((step.left() as usize) < end);
            has_others |= step.column() == OTHER;
            width = width.max(step.column().wrapping_add(1) as usize);
        }
        // A last step, so that even a final leaf has a next one.
        steps.push(Step::new(u64::MAX, 0, 0));
        Self { steps, roots, width, has_others }
    }

    /// Walks `n_rows` rows down each of some trees, to leaves at most `depth` steps away, and
    /// returns those tree after tree. `goes_right` decides the [`OTHER`] steps.
    /// The leaves' `values` are brought into the cache.
    #[inline(always)]
    pub fn descend<'b, const COUNT: usize>(
        &self,
        room: &'b mut [u32; WALKS],
        (trees, n_rows, depth): (Range<usize>, usize, usize),
        values: &[f64],
        rows: &Rows<COUNT>,
        goes_right: impl Fn(&Step, &[u64]) -> bool,
    ) -> &'b [u32] {
        let at = &mut room[..trees.len() * n_rows];
        at.chunks_exact_mut(n_rows).zip(&self.roots[trees]).for_each(|(at, &root)| at.fill(root));
        let (mut levels_left, mut n_done, steps) = (depth, 0, &self.steps[..]);
        if depth > TOP_LEVELS && !self.has_others {
            // SAFETY: the walks start at roots, which are steps.
            unsafe { self.advance::<false, TOP_LEVELS, COUNT, _>(at, steps, rows, &goes_right) };
            levels_left -= TOP_LEVELS;
        }
        for level in (0..levels_left).rev() {
            let is_leaf = |at: &&u32| steps[**at as usize].left() == **at;
            n_done += at[n_done..].iter().take_while(is_leaf).count();
            if n_done == at.len() {
                break;
            }
            // SAFETY: `advance` keeps the walks at steps.
            unsafe {
                match (self.has_others, level) {
                    (true, _) => self.advance::<true, 1, COUNT, _>(at, steps, rows, &goes_right),
                    (_, 1..) => self.advance::<false, 1, COUNT, _>(at, steps, rows, &goes_right),
                    (_, 0) => self.advance::<false, 1, COUNT, _>(at, values, rows, &goes_right),
                }
            }
        }
        at
    }

    /// Takes `LEVELS` steps of every walk, and asks for its item of `ahead`, which then has the rest of
    /// the pass to reach the cache. Without `HAS_OTHERS` there is no call and no branch.
    ///
    /// # Safety
    /// Each walk must be at a step, and `HAS_OTHERS` must be set if any step is [`OTHER`].
    #[inline(never)]
    unsafe fn advance<const HAS_OTHERS: bool, const LEVELS: usize, const COUNT: usize, T>(
        &self,
        walks: &mut [u32],
        ahead: &[T],
        rows: &Rows<COUNT>,
        goes_right: &impl Fn(&Step, &[u64]) -> bool,
    ) {
        let (steps, keys, width) = (&self.steps[..], rows.keys, rows.width);
        assert!(self.width <= width && walks.len() <= WALKS);
        let take_step = |walk: usize, at: &mut u32| {
            let start = rows.starts[if COUNT == 1 { 0 } else { walk }] as usize;
            // SAFETY: `Rows::new` checked that every row is within the keys.
            let row = unsafe { keys.get_unchecked(start..start + width) };
            // SAFETY: `new` checked where each step leads.
            let step = unsafe { steps.get_unchecked(*at as usize) };
            *at = step.left()
                + u32::from(match HAS_OTHERS && step.column() == OTHER {
                    true => goes_right(step, row),
                    // SAFETY: the row is at least `self.width` long.
                    false => *unsafe { row.get_unchecked(step.column() as usize) } >= step.cut,
                });
        };
        let (groups, rest) = walks.as_chunks_mut::<UNROLLED>();
        for (first, group) in (0..).step_by(UNROLLED).zip(groups.iter_mut()) {
            let mut in_registers = *group;
            for _ in 0..LEVELS {
                (first..).zip(&mut in_registers).for_each(|(walk, at)| take_step(walk, at));
            }
            in_registers.iter().for_each(|&at| prefetch(ahead, at as usize));
            *group = in_registers;
        }
        for (walk, at) in (groups.len() * UNROLLED..).zip(rest) {
            (0..LEVELS).for_each(|_| take_step(walk, at));
            prefetch(ahead, *at as usize);
        }
    }
}
