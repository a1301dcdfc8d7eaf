// Trains, saves, loads and predicts with the core crate alone.

use std::sync::Arc;

use rboost_core::data::{Matrix, Table, Targets, TrainingData};
use rboost_core::model::Model;
use rboost_core::ndarray::Array2;
use rboost_core::objective::Builtin;
use rboost_core::params::Params;
use rboost_core::predict::Predictor;
use rboost_core::train::{Problem, Trainer};
use rboost_core::{Result, Threads};

fn main() -> Result<()> {
    let x = Array2::from_shape_fn((400, 2), |(row, column)| [row / 20, row % 20][column] as f64);
    let y: Vec<f64> = x.rows().into_iter().map(|row| row[0].sin() + 0.1 * row[1]).collect();
    let table = Table::Dense(Matrix::F64(x.view()));
    let (params, threads) = (Params::default(), Threads::new(None, table.n_cells())?);

    let targets = Arc::new(Targets::new(y.len(), y.clone(), None, None)?);
    let data = Arc::new(TrainingData::new(&table, &[], &targets, &params, &threads)?);
    let objective = Builtin::SquaredError.bind(&targets, None, &threads)?;
    let problem = Problem { data, targets, objective, params, threads: threads.clone() };
    let mut trainer = Trainer::new(problem, None, None)?;
    for _ in 0..100 {
        trainer.round(0.3)?;
    }

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.json");
    trainer.model().save(&path)?;
    let model = Model::load(&path)?;

    let n_rounds = model.n_rounds();
    let predictions = Predictor::new(model).predict(&table, n_rounds, None, false, &threads)?;
    let error = predictions.iter().zip(&y).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    println!("largest error: {error:.4}");
    assert!(error < 0.05);
    assert_eq!(predictions, trainer.scores());
    Ok(())
}
