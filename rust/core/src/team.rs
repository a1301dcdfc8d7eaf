//! The workers that share one data set. Each runs the same code on its own rows, and wherever that
//! code needs a sum over all rows, it merges its part with the others'.
//!
//! All members must make the same calls in the same order, so never from parallel tasks.

use std::ops::Add;
use std::sync::Arc;

use bytemuck::Pod;

use crate::error::{Result, ensure};
use crate::threads::Threads;

/// From this size, partners merge half of the values each, which trades steps for bytes.
const HALVING_BYTES: usize = 64 << 10;

/// Carries messages between members, in the order in which they were sent.
pub trait Transport: Send + Sync {
    /// Must not wait for the message to be received.
    fn send(&self, to: usize, message: &[u8]) -> Result<()>;
    fn receive(&self, from: usize) -> Result<Vec<u8>>;
}

/// One member's view of its team. The default is a member on its own.
#[derive(Clone, Default)]
pub struct Team(Option<Member>);

#[derive(Clone)]
struct Member {
    rank: usize,
    size: usize,
    transport: Arc<dyn Transport>,
}

impl Team {
    /// The member numbered `rank`, from 0, of `size`.
    pub fn new(rank: usize, size: usize, transport: Arc<dyn Transport>) -> Self {
        Self((size > 1).then_some(Member { rank, size, transport }))
    }

    pub fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    /// The threads for tasks that call on the team, which can run side by side only if it is alone.
    pub fn ordered<'t>(&self, threads: &'t Threads) -> &'t Threads {
        threads.only_if(self.is_alone())
    }

    /// The threads for a job that calls on the team from inside their pool. Members that share a
    /// process must not share that pool, or one would wait there for another that is in its queue.
    pub(crate) fn reserve(&self, threads: &Threads) -> Result<Threads> {
        if self.is_alone() { Ok(threads.clone()) } else { threads.unshared() }
    }

    /// Replaces each value by its combination over all members. `combine` must be commutative.
    pub fn merge<T: Pod>(&self, values: &mut [T], combine: impl Fn(T, T) -> T) -> Result<()> {
        let Some(member) = &self.0 else { return Ok(()) };
        // Members past the last power of two leave their part to one within it.
        let core = 1 << member.size.ilog2();
        let twin = member.rank ^ core;
        if member.rank >= core {
            member.send(twin, values)?;
            return member.take_in(twin, values, |_, merged| merged);
        }
        if twin < member.size {
            member.take_in(twin, values, &combine)?;
        }
        member.butterfly(core / 2, values, &combine)?;
        if twin < member.size { member.send(twin, values) } else { Ok(()) }
    }

    /// [`Self::merge`] for one value.
    pub fn merged<T: Pod>(&self, value: T, combine: impl Fn(T, T) -> T) -> Result<T> {
        let mut values = [value];
        self.merge(&mut values, combine)?;
        Ok(values[0])
    }

    pub fn sum<T: Pod + Add<Output = T>>(&self, values: &mut [T]) -> Result<()> {
        self.merge(values, T::add)
    }

    /// Sums several lists in one message.
    pub fn sum_each<T: Pod + Add<Output = T>>(&self, lists: &mut [Vec<T>]) -> Result<()> {
        if self.is_alone() {
            return Ok(());
        }
        let mut all = lists.concat();
        self.sum(&mut all)?;
        let mut rest = &all[..];
        for list in lists {
            let length = list.len();
            list.copy_from_slice(rest.split_off(..length).expect("the lists make up the whole"));
        }
        Ok(())
    }

    /// Whether something holds for every member.
    pub fn all(&self, holds: bool) -> Result<bool> {
        Ok(self.merged(u8::from(holds), u8::min)? == 1)
    }

    /// Every member's values, by rank.
    pub fn gather<T: Pod>(&self, mine: &[T]) -> Result<Vec<Vec<T>>> {
        let Some(member) = &self.0 else { return Ok(vec![mine.to_vec()]) };
        let mut lengths = vec![0; member.size];
        lengths[member.rank] = mine.len();
        self.merge(&mut lengths, usize::max)?;
        let mut all: Vec<T> = bytemuck::zeroed_vec(lengths.iter().sum());
        all[lengths[..member.rank].iter().sum()..][..mine.len()].copy_from_slice(mine);
        self.merge(bytemuck::cast_slice_mut::<T, u8>(&mut all), |a, b| a | b)?;
        let mut all = all.into_iter();
        Ok(lengths.into_iter().map(|length| all.by_ref().take(length).collect()).collect())
    }
}

impl Member {
    /// Merges with the partner `distance` ranks away, then at half that distance, and so on.
    fn butterfly<T: Pod>(
        &self,
        distance: usize,
        values: &mut [T],
        combine: &impl Fn(T, T) -> T,
    ) -> Result<()> {
        if distance == 0 {
            return Ok(());
        }
        let partner = self.rank ^ distance;
        if distance == 1 || size_of_val(values) < HALVING_BYTES {
            self.send(partner, values)?;
            self.take_in(partner, values, combine)?;
            return self.butterfly(distance / 2, values, combine);
        }
        let (low, high) = values.split_at_mut(values.len() / 2);
        let (mine, theirs) = if self.rank < partner { (low, high) } else { (high, low) };
        self.send(partner, theirs)?;
        self.take_in(partner, mine, combine)?;
        self.butterfly(distance / 2, mine, combine)?;
        self.send(partner, mine)?;
        self.take_in(partner, theirs, |_, merged| merged)
    }

    fn send<T: Pod>(&self, to: usize, values: &[T]) -> Result<()> {
        self.transport.send(to, bytemuck::cast_slice(values))
    }

    /// Combines `values` with those of the next message from a member.
    fn take_in<T: Pod>(
        &self,
        from: usize,
        values: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let message = self.transport.receive(from)?;
        ensure!(message.len() == size_of_val(values), "the workers are out of step");
        for (value, bytes) in values.iter_mut().zip(message.chunks_exact(size_of::<T>())) {
            *value = combine(*value, bytemuck::pod_read_unaligned(bytes));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;
    use crate::Error;

    impl Team {
        /// Every member of a team whose workers are threads of this process.
        pub fn local(size: usize) -> Vec<Self> {
            let mut ends: Vec<Channels> = (0..size).map(|_| Channels::default()).collect();
            for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
                let (sender, receiver) = channel();
                ends[from].outgoing.push(sender);
                ends[to].incoming.push(Mutex::new(receiver));
            }
            (0..).zip(ends).map(|(rank, ends)| Self::new(rank, size, Arc::new(ends))).collect()
        }
    }

    #[derive(Default)]
    struct Channels {
        outgoing: Vec<Sender<Vec<u8>>>,
        incoming: Vec<Mutex<Receiver<Vec<u8>>>>,
    }

    impl Transport for Channels {
        fn send(&self, to: usize, message: &[u8]) -> Result<()> {
            self.outgoing[to].send(message.to_vec()).map_err(|_| Error::Interrupted)
        }

        fn receive(&self, from: usize) -> Result<Vec<u8>> {
            let incoming = self.incoming[from].lock().unwrap();
            incoming.recv().map_err(|_| Error::Interrupted)
        }
    }

    #[test]
    fn every_member_gets_the_sum_and_all_parts() {
        for (size, length) in (1..=9).flat_map(|size| [(size, 3), (size, 40_001)]) {
            let work = |rank: usize, team: Team| {
                let mut values: Vec<i64> = (0..length).map(|at| at << rank).collect();
                team.sum(&mut values).unwrap();
                assert!(values.into_iter().eq((0..length).map(|at| at * ((1 << size) - 1))));
                let parts: Vec<_> = (0..size).map(|rank| vec![rank; rank]).collect();
                assert_eq!(team.gather(&parts[rank]).unwrap(), parts);
            };
            std::thread::scope(|scope| {
                for (rank, team) in Team::local(size).into_iter().enumerate() {
                    scope.spawn(move || work(rank, team));
                }
            });
        }
    }
}
