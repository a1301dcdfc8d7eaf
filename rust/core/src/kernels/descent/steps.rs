//! Many walks down trees, in step and without branches.

/// So many walks take turns, so that their loads overlap.
const GROUP: usize = 8;
/// A group takes this many steps before the next has its turn.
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
        let end = u32::try_from(self.0.len()).unwrap_or(u32::MAX);
        assert!(at.iter().fold(true, |all, &at| all & (at < end)));
        let (groups, rest) = at.as_chunks_mut::<GROUP>();
        for _ in 0..depth.div_ceil(STRIDE) {
            let mut moved = 0;
            for (index, at) in groups.iter_mut().enumerate() {
                // SAFETY: the walks started at steps, and `advance` keeps them there.
                moved |=
                    unsafe { self.advance(at, |walk| row_of(index * GROUP + walk), &goes_right) };
            }
            for (walk, at) in (groups.len() * GROUP..).zip(rest.iter_mut()) {
                // SAFETY: as above.
                moved |= unsafe {
                    self.advance(std::array::from_mut(at), |_| row_of(walk), &goes_right)
                };
            }
            if moved == 0 {
                return;
            }
        }
    }

    /// Takes [`STRIDE`] steps, and returns 0 if the last of them moved no walk.
    ///
    /// # Safety
    /// Each walk must be at a step.
    #[inline(always)]
    unsafe fn advance<'a, const N: usize>(
        &self,
        walks: &mut [u32; N],
        row_of: impl Fn(usize) -> &'a [u64],
        goes_right: impl Fn(&Step, &[u64]) -> bool,
    ) -> u32 {
        let (steps, mut at, mut moved) = (&self.0[..], *walks, 0);
        for stride in 0..STRIDE {
            for (walk, at) in at.iter_mut().enumerate() {
                // SAFETY: `new` checked where each step leads.
                let (step, row) = (unsafe { steps.get_unchecked(*at as usize) }, row_of(walk));
                let next = match row.get(step.column as usize) {
                    Some(&key) => step.left + u32::from(key >= step.cut),
                    None => step.left + u32::from(goes_right(step, row)),
                };
                if stride == STRIDE - 1 {
                    moved |= next ^ *at;
                }
                *at = next;
            }
        }
        *walks = at;
        moved
    }
}
