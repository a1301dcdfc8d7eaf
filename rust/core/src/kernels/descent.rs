//! Many walks down trees, in step and without branches.

/// Each walk takes this many steps before the next has its turn.
const STRIDE: usize = 3;

/// A walk goes to `left` if its row's key in `column` is below `cut`, and else to the next step.
/// A leaf is its own `left`, with a cut that its column never reaches.
#[derive(Clone, Copy)]
pub struct Step {
    pub cut: u64,
    pub column: u32,
    pub left: u32,
}

/// Steps that lead only to each other.
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn new(mut steps: Vec<Step>) -> Self {
        // A last step, so that even a final leaf has a next one.
        steps.push(Step { cut: u64::MAX, column: 0, left: 0 });
        assert!(steps.len() > 1 && steps.iter().all(|step| (step.left as usize) < steps.len() - 1));
        Self(steps)
    }

    /// Moves each walk in `at` down to its leaf, at most `depth` steps away, by its row's keys.
    /// `goes_right` decides a step whose column is past the row's end.
    #[inline(always)]
    pub fn descend<'a>(
        &self,
        at: &mut [u32],
        depth: usize,
        row_of: impl Fn(usize) -> &'a [u64],
        goes_right: impl Fn(&Step, &[u64]) -> bool,
    ) {
        let steps = &self.0[..];
        assert!(super::gather::all_below(at, steps.len()));
        for _ in 0..depth.div_ceil(STRIDE) {
            let mut moved = 0;
            for (walk, at) in at.iter_mut().enumerate() {
                let row = row_of(walk);
                let (mut before, mut after) = (*at, *at);
                for _ in 0..STRIDE {
                    // SAFETY: the walks started at steps, and `new` checked where each step leads.
                    let step = unsafe { steps.get_unchecked(after as usize) };
                    before = after;
                    after = match row.get(step.column as usize) {
                        Some(&key) => step.left + u32::from(key >= step.cut),
                        None => step.left + u32::from(goes_right(step, row)),
                    };
                }
                *at = after;
                moved |= before ^ after;
            }
            if moved == 0 {
                return;
            }
        }
    }
}
