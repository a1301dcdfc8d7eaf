//! Fuzzes the reader of rboost's own files, and compares whatever loads with a plain walk.

#![no_main]

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use rboost_core::Threads;
use rboost_core::data::{Compressed, Matrix, Table};
use rboost_core::model::Model;
use rboost_core::ndarray::Array2;
use rboost_core::predict::Predictor;
use rboost_core::shap::Explainer;
use serde_json::{Value, json};

const WIDEST: usize = 64;
/// Few rows walk the trees, and many sweep them.
const ROW_COUNTS: [usize; 3] = [1, 9, 520];
const CELLS: [f64; 12] =
    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, -0.0, 0.0, 0.5, 1.0, 2.0, 3.0, 255.0, 5e9];
const INTEGERS: [i64; 9] = [-2, -1, 0, 255, 65_536, 1 << 24, (1 << 31) - 1, (1 << 32) - 1, 1 << 62];
const FLOATS: [f64; 8] = [0.0, -0.0, 5e-324, 1e-300, 1.0, 1e300, f64::MAX, f64::MIN];
const WORDS: [&str; 11] = [
    "inf",
    "-inf",
    "identity",
    "log",
    "logit",
    "softmax",
    "sorted",
    "step",
    "softplus",
    "signed_square",
    "gaps",
];

fuzz_target!(|file: &[u8]| {
    let threads = Threads::default();
    if let Ok((model, metadata)) = Model::from_json(file, &threads) {
        let written = model.to_json(metadata, &threads).unwrap();
        assert_eq!(Model::from_json(&written, &threads).unwrap(), (model.clone(), metadata));
        if model.n_features().max(model.n_outputs()) <= WIDEST {
            ROW_COUNTS.into_iter().for_each(|n_rows| check(&model, n_rows, &threads));
        } else {
            predict_an_empty_row(model, &threads);
        }
    }
});

fn check(model: &Model, n_rows: usize, threads: &Threads) {
    let (mut random, width) = (Rng::with_seed(0), model.n_features());
    let x = Array2::from_shape_simple_fn((n_rows, width), || random.choice(CELLS).unwrap());
    let mut expected = model.start_scores(n_rows, None, threads).unwrap();
    for tree in model.trees() {
        for (score, row) in expected[tree.output * n_rows..].iter_mut().zip(x.rows()) {
            let mut node = &tree.nodes[0];
            while let Some(split) = &node.branch {
                let goes_right = !split.goes_left(row[split.feature as usize]);
                node = &tree.nodes[split.left as usize + usize::from(goes_right)];
            }
            *score += node.value;
        }
    }
    let (table, predictor) = (Table::Dense(Matrix::F64(x.view())), Predictor::new(model.clone()));
    let predict = |raw| predictor.predict(&table, model.n_rounds(), None, raw, threads).unwrap();
    assert_eq!(predict(true), expected);
    predict(false);
    predictor.leaves(&table, &mut vec![0; n_rows * model.trees().len()], threads).unwrap();
    if n_rows < WIDEST {
        let (explainer, size) = (Explainer::new(model.clone()), expected.len() * (width + 1));
        explainer.values(&table, None, &mut vec![0.0; size], threads).unwrap();
        explainer.interactions(&table, None, &mut vec![0.0; size * (width + 1)], threads).unwrap();
    }
}

fn predict_an_empty_row(model: Model, threads: &Threads) {
    let (values, n_rounds) = (Array2::zeros((0, 1)), model.n_rounds());
    let row = Compressed::new(&[0, 0], &[], Matrix::F64(values.view()), model.n_features(), 0.0);
    let table = Table::SparseRows(row.unwrap());
    Predictor::new(model).predict(&table, n_rounds, None, false, threads).unwrap();
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    let document = serde_json::from_slice::<Value>(&data[..size]).ok();
    let changed = document.filter(|_| random.u8(..4) > 0).and_then(|mut document| {
        document.as_object_mut()?.remove("metadata");
        match random.u8(..3) {
            0 => split_a_leaf(&mut document, &mut random)?,
            _ => damage(&mut document, &mut random),
        }
        Some(document.to_string()).filter(|text| text.len() <= max_size)
    });
    let Some(text) = changed else { return fuzzer_mutate(data, size, max_size) };
    data[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});

/// Changes one value, somewhere below this one, for another of its sort.
fn damage(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let at = random.usize(..fields.len());
            // Most of a model is in its rounds.
            match fields.get_mut("rounds").filter(|_| random.bool()) {
                Some(rounds) => damage(rounds, random),
                None => damage(fields.values_mut().nth(at).unwrap(), random),
            }
        }
        Value::Array(entries) if !entries.is_empty() => {
            let at = random.usize(..entries.len());
            match random.u8(..10) {
                0 => drop(entries.remove(at)),
                1 => entries.push(entries[at].clone()),
                _ => damage(&mut entries[at], random),
            }
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) if number.is_f64() => *value = odd_float(random),
        Value::Number(_) => *value = json!(odd_integer(random)),
        _ => *value = json!(random.choice(WORDS)),
    }
}

/// Grows a tree by a sound split, which damage to single values would never do.
fn split_a_leaf(document: &mut Value, random: &mut Rng) -> Option<()> {
    let feature = random.u64(..document.get("n_features")?.as_u64()?.max(1));
    let rounds = document.get_mut("rounds")?.as_array_mut()?;
    let trees = random.choice(rounds)?.as_array_mut()?;
    let tree = random.choice(trees)?.as_object_mut()?;
    let lefts = tree.get("left")?.as_array()?;
    let leaves: Vec<_> = (0..lefts.len()).filter(|&node| lefts[node] == -1).collect();
    let (node, left) = (random.choice(leaves)?, lefts.len());
    let fields = [
        ("left", json!(left), json!(-1)),
        ("feature", json!(feature), json!(-1)),
        ("threshold", odd_float(random), json!(0.0)),
        ("missing_left", json!(random.bool()), json!(false)),
        ("value", json!(0.0), json!(random.f64())),
        ("gain", json!(1.0), json!(0.0)),
        ("cover", json!(1.0), json!(f64::from(random.u8(..3)))),
    ];
    for (name, at_split, at_leaf) in fields {
        let entries = tree.get_mut(name)?.as_array_mut()?;
        *entries.get_mut(node)? = at_split;
        entries.extend([at_leaf.clone(), at_leaf]);
    }
    if random.u8(..3) == 0 {
        let levels: Vec<_> = [0, 1, 2, 255, u32::MAX].iter().filter(|_| random.bool()).collect();
        let sets = tree.entry("categories").or_insert(json!({})).as_object_mut()?;
        sets.insert(node.to_string(), json!(levels));
    }
    Some(())
}

fn odd_integer(random: &mut Rng) -> i64 {
    if random.bool() { random.i64(0..12) } else { INTEGERS[random.usize(..INTEGERS.len())] }
}

fn odd_float(random: &mut Rng) -> Value {
    match random.u8(..5) {
        0 => json!(random.choice(&WORDS[..2])),
        1 => json!(random.choice(FLOATS)),
        _ => json!(f64::from(random.i8(-4..8)) / 2.0),
    }
}
