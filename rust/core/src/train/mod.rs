//! Boosting, one round at a time. The caller owns the loop, and so decides when to stop.

mod leaves;
mod root;
mod start;

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::data::{Targets, TrainingData};
use crate::error::{Result, ensure};
use crate::grow::{Gradients, Grown, Preparation, Proposer, Soil, add_values, grow};
use crate::kernels::allocator::Release;
use crate::kernels::partition::WORD;
use crate::memory;
use crate::model::{Model, Tree, check_margin, check_outputs};
use crate::objective::{Derivatives, Objective, Stepping};
use crate::params::{Conventions, Params, TreeMethod};
use crate::random::Key;
use crate::threads::Threads;
use leaves::{Guard, LeafFitter};

const TASK_ROWS: RangeInclusive<usize> = 4096..=131_072;
/// Up to this many rows for each thread, a round's trees grow side by side.
const SIDE_BY_SIDE_ROWS: usize = 250_000;
/// Rows times outputs. Each takes about 28 bytes in a fit.
pub const MAX_SCORES: usize = 1 << 31;

/// The rows in each task of a pass over leaves, in whole words of a mask.
fn task_rows(threads: &Threads, n_rows: usize, at_least: usize) -> usize {
    threads.share_of(n_rows, TASK_ROWS).max(at_least).next_multiple_of(WORD)
}

/// What a fit learns from.
pub struct Problem {
    pub data: Arc<TrainingData>,
    pub targets: Arc<Targets>,
    pub objective: Box<dyn Objective>,
    pub params: Params,
    pub threads: Threads,
}

/// A fit in progress. After a round fails, the model keeps the earlier rounds but cannot go on.
pub struct Trainer {
    problem: Problem,
    model: Model,
    scores: Vec<f64>,
    derivatives: Vec<Derivatives>,
    /// Whether `derivatives` already belongs to `scores`.
    has_derivatives: bool,
    proposer: Proposer,
    _release: Release,
}

impl Problem {
    fn check(&self) -> Result<()> {
        let (n_rows, n_outputs) = (self.targets.n_rows(), self.objective.n_outputs());
        check_outputs(n_outputs)?;
        ensure!(n_rows == self.data.n_rows, "X has {} rows but y has {n_rows}", self.data.n_rows);
        ensure!(
            n_rows * n_outputs <= MAX_SCORES,
            "{n_rows} rows times {n_outputs} outputs or classes is past the limit of {MAX_SCORES}"
        );
        if self.params.tree_method == TreeMethod::Exact {
            self.targets.require_whole("tree_method 'exact' sorts whole columns")?;
        }
        self.params.check(self.data.n_features)
    }

    /// The longest step of a leaf.
    fn cap(&self) -> Option<f64> {
        let own = match self.objective.stepping() {
            Stepping::Newton { cap } => cap,
            _ => None,
        };
        self.params.max_delta_step.or(own).filter(|&cap| cap > 0.0)
    }

    fn guard(&self) -> Option<Guard> {
        let is_guarded = matches!(self.objective.stepping(), Stepping::Guarded)
            && self.params.conventions == Conventions::Rboost;
        is_guarded.then(|| Guard::new(self.objective.rescales(), self.params.learning_rate))
    }

    fn fitter<'a>(&'a self, scores: &'a [f64]) -> LeafFitter<'a> {
        let Self { targets, params, threads, .. } = self;
        LeafFitter {
            objective: &*self.objective,
            targets,
            params,
            scores,
            cap: self.cap(),
            threads,
        }
    }

    /// What a step adds to the score. XGBoost's files hold that in single precision.
    fn shrink(&self, step: f64) -> f64 {
        let value = step * self.params.learning_rate;
        match self.params.conventions {
            Conventions::Rboost => value,
            Conventions::Xgboost => f64::from(value as f32),
        }
    }

    /// Adds the trees' shrunken steps to `scores`.
    fn add_steps(&self, trees: &[Grown], scores: &mut [f64]) -> Result<()> {
        let leaves = trees.iter().map(|tree| {
            let leaves = tree.sampled.iter().chain(tree.others.iter());
            leaves.map(|(node, rows)| (self.shrink(tree.nodes[node].value), rows)).collect()
        });
        let leaves: Vec<Vec<_>> = leaves.collect();
        // Each task looks at every leaf, which its rows must outweigh.
        let most_leaves = leaves.iter().map(Vec::len).max().unwrap_or(0);
        let task_rows = task_rows(&self.threads, scores.len(), 4 * most_leaves);
        let outputs = scores.chunks_mut(self.data.n_rows).zip(&leaves);
        let tasks = outputs.flat_map(|(scores, leaves)| {
            scores.chunks_mut(task_rows).enumerate().map(move |task| (task, leaves))
        });
        self.threads
            .map(tasks, |((task, scores), leaves)| add_values(leaves, scores, task * task_rows))?;
        Ok(())
    }
}

impl Trainer {
    /// Starts from `base_score`, which is solved for if it is `None`, plus each row's `margin`.
    pub fn new(
        problem: Problem,
        base_score: Option<Vec<f64>>,
        margin: Option<&[f64]>,
    ) -> Result<Self> {
        problem.check()?;
        let (objective, n_rows) = (&*problem.objective, problem.data.n_rows);
        margin.map_or(Ok(()), |margin| check_margin(margin, n_rows, objective.n_outputs()))?;
        let base_score = match base_score.as_deref() {
            None => start::solve(objective, &problem.targets, margin, &problem.threads)?,
            Some(&[shared]) => vec![shared; objective.n_outputs()],
            Some(each) => each.to_vec(),
        };
        ensure!(
            base_score.len() == objective.n_outputs(),
            "base_score must have one value or {}, got {}",
            objective.n_outputs(),
            base_score.len()
        );
        let model = Model::new(problem.data.n_features, base_score, objective.link())?;
        let scores = model.start_scores(n_rows, margin, &problem.threads)?;
        Self::resume(problem, model, scores)
    }

    /// Goes on from `model`, whose raw `scores` for the training rows are given.
    pub fn resume(mut problem: Problem, model: Model, scores: Vec<f64>) -> Result<Self> {
        problem.check()?;
        problem.threads = problem.targets.team().reserve(&problem.threads)?;
        let objective = &problem.objective;
        ensure!(
            model.n_features() == problem.data.n_features
                && model.n_outputs() == objective.n_outputs()
                && *model.link() == objective.link()
                && scores.len() == model.n_outputs() * problem.data.n_rows,
            "cannot resume: the model's features, outputs or link differ from those of this data and objective"
        );
        let derivatives = memory::zeros(scores.len(), &problem.threads)?;
        let _release = Release(scores.len() * size_of::<Derivatives>());
        Ok(Self {
            _release,
            problem,
            model,
            scores,
            derivatives,
            has_derivatives: false,
            proposer: Proposer::default(),
        })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The raw scores of the training rows, one output after another.
    pub fn scores(&self) -> &[f64] {
        &self.scores
    }

    /// Adds a tree for each output, with this learning rate.
    pub fn round(&mut self, learning_rate: f64) -> Result<()> {
        // Or the holes that large trees' row lists leave would add up over the rounds.
        let _release = Release(self.problem.data.n_cells());
        self.problem.params.learning_rate = learning_rate;
        self.problem.params.check(self.problem.data.n_features)?;
        let mut trees = if matches!(self.problem.objective.stepping(), Stepping::Guarded) {
            self.guarded_round()?
        } else {
            self.problem.threads.clone().run(|| {
                let (trees, _) = self.grow_trees()?.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
                self.problem.add_steps(&trees, &mut self.scores)?;
                Ok(trees)
            })?
        };
        let nodes = trees.iter_mut().flat_map(|tree| &mut tree.nodes);
        for node in nodes {
            node.value = self.problem.shrink(node.value);
            ensure!(
                node.value.is_finite(),
                "the trees' values overflow in round {}: lower learning_rate, raise reg_lambda, or scale the labels down",
                self.model.n_rounds()
            );
        }
        self.model.push_round(
            trees
                .into_iter()
                .enumerate()
                .map(|(output, tree)| Tree { output, nodes: tree.nodes })
                .collect(),
        )
    }

    /// Adds `count` rounds. Several go to the pool together, since a hand-over can outlast a round.
    pub fn rounds(&mut self, learning_rate: f64, count: usize) -> Result<()> {
        let threads = self.problem.threads.only_if(count > 1).clone();
        threads.run(|| (0..count).try_for_each(|_| self.round(learning_rate)))
    }

    /// Each output's tree, and whether it grew without curvature.
    fn grow_trees(&mut self) -> Result<Vec<(Grown, bool)>> {
        let Problem { data, targets, objective, params, threads } = &self.problem;
        if !std::mem::take(&mut self.has_derivatives) {
            objective.derivatives(targets, &self.scores, &mut self.derivatives, threads)?;
        }
        let round = self.model.n_rounds();
        let key = Key::new(params.random_state).with(round);
        let stepping = objective.stepping();
        let preparation = Preparation {
            targets,
            flat_share: self.problem.guard().map_or(f64::INFINITY, |guard| guard.flat_share),
            rescale: objective.rescales(),
            subsample: params.subsample,
            key: key.with(0),
        };
        let grow_one = |(output, derivatives)| {
            let gradients = &Gradients::new(derivatives, &preparation, round, threads)?;
            let propose = || {
                self.proposer.propose(data, gradients.rows, params.max_bin, targets.team(), threads)
            };
            let proposal = (!data.fine.is_empty()).then(propose).transpose()?;
            let groups: Vec<_> = data
                .groups
                .iter()
                .chain(proposal.iter().flat_map(|proposal| &proposal.groups))
                .collect();
            // Without curvature, Newton's steps are not in the units of the cap.
            let cap = self
                .problem
                .cap()
                .filter(|_| !gradients.is_flat && !matches!(stepping, Stepping::Refit(_)));
            let (n_features, key) = (data.n_features, key.with(1).with(output));
            let mut tree = grow(&Soil {
                groups: &groups,
                n_features,
                gradients,
                targets,
                params,
                cap,
                key,
                threads,
            })?;
            if let Stepping::Refit(loss) = stepping {
                self.problem.fitter(&self.scores).refit(&mut tree, output, loss)?;
            }
            Ok((tree, gradients.is_flat))
        };
        let outputs = self.derivatives.chunks_mut(data.n_rows).enumerate();
        threads.run(|| match data.n_rows <= SIDE_BY_SIDE_ROWS * threads.count() {
            true => targets.team().ordered(threads).try_map(outputs, grow_one),
            false => outputs.map(grow_one).collect(),
        })
    }

    /// A round whose leaves are searched where they have no curvature or have overshot.
    fn guarded_round(&mut self) -> Result<Vec<Grown>> {
        let (mut trees, flat): (Vec<Grown>, Vec<bool>) = self.grow_trees()?.into_iter().unzip();
        let problem = &self.problem;
        let before = memory::copy(&self.scores, &problem.threads)?;
        let fitter = problem.fitter(&before);
        for (output, tree) in trees.iter_mut().enumerate().filter(|&(output, _)| flat[output]) {
            fitter.search_all(tree, output, self.typical_step(output)?, &mut self.derivatives)?;
        }
        problem.add_steps(&trees, &mut self.scores)?;
        let Some(guard) = problem.guard().filter(|_| flat.contains(&false)) else {
            return Ok(trees);
        };

        // The next round needs these derivatives anyway, unless they show an overshoot.
        problem.objective.derivatives(
            &problem.targets,
            &self.scores,
            &mut self.derivatives,
            &problem.threads,
        )?;
        let overshot = |(output, tree)| match flat[output] {
            true => Ok(Vec::new()),
            false => fitter.overshot(tree, output, &self.derivatives, guard),
        };
        let overshot: Vec<Vec<usize>> =
            trees.iter().enumerate().map(overshot).collect::<Result<_>>()?;
        self.has_derivatives = overshot.iter().all(Vec::is_empty);
        if !self.has_derivatives {
            for (output, (tree, nodes)) in trees
                .iter_mut()
                .zip(overshot)
                .enumerate()
                .filter(|(_, (_, nodes))| !nodes.is_empty())
            {
                fitter.shorten(tree, output, &nodes, &mut self.derivatives)?;
            }
            self.scores.copy_from_slice(&before);
            problem.add_steps(&trees, &mut self.scores)?;
        }
        Ok(trees)
    }

    /// A first guess at a leaf's step: the median of the output's last tree, or else the mean residual.
    fn typical_step(&self, output: usize) -> Result<f64> {
        let Problem { targets, params, threads, .. } = &self.problem;
        let Some(last) = self.model.trees().iter().rev().find(|tree| tree.output == output) else {
            let (labels, scores) = (targets.column(0), &self.scores[output * targets.n_rows()..]);
            return targets.mean(threads, |row| (labels[row] - scores[row]).abs());
        };
        let leaves = last.nodes.iter().filter(|node| node.branch.is_none());
        let mut steps: Vec<f64> = leaves.map(|node| node.value.abs()).collect();
        steps.sort_unstable_by(f64::total_cmp);
        Ok(steps[steps.len() / 2] / params.learning_rate)
    }
}
