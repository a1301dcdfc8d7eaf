//! Many walks down trees, in step and without branches.

use crate::kernels::prefetch;

/// So many walks take turns, so that their loads overlap.
const GROUP: usize = 8;
/// A group takes this many steps before the next has its turn.
const STRIDE: usize = 3;

/// The `column` of a step that the caller decides.
pub const OTHER: u32 = u32::MAX;

/// A walk goes to `left` if its row's key in `column` is below `cut`, and else to the next step.
/// A leaf is its own `left`, with a cut that its column never reaches.
#[derive(Clone, Copy)]
pub struct Step {
    pub cut: u64,
    pub column: u32,
    pub left: u32,
}

/// Steps that lead only to each other.
pub struct Steps {
    steps: Vec<Step>,
    /// Above every column but [`OTHER`].
    width: usize,
    has_others: bool,
}

impl Steps {
    pub fn new(mut steps: Vec<Step>) -> Self {
        // A last step, so that even a final leaf has a next one.
        steps.push(Step { cut: u64::MAX, column: 0, left: 0 });
        let (mut width, mut has_others) = (0, false);
        for step in &steps {
            assert!((step.left as usize) < steps.len() - 1);
            has_others |= step.column == OTHER;
            width = width.max(step.column.wrapping_add(1) as usize);
        }
        Self { steps, width, has_others }
    }

    /// Moves each walk in `at` down to its leaf, at most `depth` steps away, by its row's keys.
    /// `goes_right` decides the [`OTHER`] steps.
    #[inline(always)]
    pub fn descend<'a>(
        &self,
        at: &mut [u32],
        depth: usize,
        row_of: impl Fn(usize) -> &'a [u64],
        goes_right: impl Fn(&Step, &[u64]) -> bool,
    ) {
        let end = u32::try_from(self.steps.len()).unwrap_or(u32::MAX);
        assert!(at.iter().fold(true, |all, &at| all & (at < end)));
        for _ in 0..depth.div_ceil(STRIDE) {
            // SAFETY: the walks started at steps, and `advance` keeps them there.
            let moved = unsafe {
                match self.has_others {
                    true => self.advance_all::<true>(at, &row_of, &goes_right),
                    false => self.advance_all::<false>(at, &row_of, &goes_right),
                }
            };
            if moved == 0 {
                return;
            }
        }
    }

    /// # Safety
    /// As for [`Self::advance`].
    #[inline(never)]
    unsafe fn advance_all<'a, const HAS_OTHERS: bool>(
        &self,
        at: &mut [u32],
        row_of: &impl Fn(usize) -> &'a [u64],
        goes_right: &impl Fn(&Step, &[u64]) -> bool,
    ) -> u32 {
        let ((groups, rest), mut moved) = (at.as_chunks_mut::<GROUP>(), 0);
        // SAFETY: as the caller promised.
        unsafe {
            for (index, at) in groups.iter_mut().enumerate() {
                let rows = std::array::from_fn(|walk| row_of(index * GROUP + walk));
                moved |= self.advance::<HAS_OTHERS, GROUP>(at, rows, goes_right);
            }
            for (walk, at) in (groups.len() * GROUP..).zip(rest) {
                moved |= self.advance::<HAS_OTHERS, 1>(
                    std::array::from_mut(at),
                    [row_of(walk)],
                    goes_right,
                );
            }
        }
        moved
    }

    /// Takes [`STRIDE`] steps, and returns 0 if the last of them moved no walk. Without
    /// `HAS_OTHERS` there is no call, and the walks stay in registers.
    ///
    /// # Safety
    /// Each walk must be at a step, and `HAS_OTHERS` must be set if any step is [`OTHER`].
    #[inline(always)]
    unsafe fn advance<const HAS_OTHERS: bool, const N: usize>(
        &self,
        walks: &mut [u32; N],
        rows: [&[u64]; N],
        goes_right: impl Fn(&Step, &[u64]) -> bool,
    ) -> u32 {
        assert!(rows.iter().all(|row| row.len() >= self.width));
        let steps = &self.steps[..];
        let (mut at, mut moved) = (*walks, 0);
        for stride in 0..STRIDE {
            for (at, row) in at.iter_mut().zip(rows) {
                // SAFETY: `new` checked where each step leads.
                let step = unsafe { steps.get_unchecked(*at as usize) };
                let next = step.left
                    + u32::from(match HAS_OTHERS && step.column == OTHER {
                        true => goes_right(step, row),
                        // SAFETY: the row is at least `width` long.
                        false => *unsafe { row.get_unchecked(step.column as usize) } >= step.cut,
                    });
                if stride == STRIDE - 1 {
                    moved |= next ^ *at;
                    prefetch(steps, next as usize);
                }
                *at = next;
            }
        }
        *walks = at;
        moved
    }
}
