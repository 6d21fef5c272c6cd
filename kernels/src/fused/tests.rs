//! Each operation against its plain form on the CPU. `ZPOLICY_TEST_DEVICE=cuda:0` runs the fused
//! side on a GPU.

use candle_core::{Device, Result, Tensor, Var};

use super::*;
use crate::testing::{assert_close, device, random};
use crate::to_host;

/// Sizes below, between and above the vector widths and the CUDA block size.
const SIZES: [(usize, usize); 5] = [(1, 1), (3, 7), (5, 20), (131, 3), (17, 67)];
/// Ordinary inputs, and ones that saturate every exponential.
const SCALES: [f32; 2] = [1.0, 60.0];

type Form<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// Compares every output, and the gradient of a random mix of them for the first `tracked` inputs.
fn compare(what: &str, inputs: &[Tensor], tracked: usize, fused: Form, plain: Form) {
    let run = |form: Form, device: &Device| -> Result<Vec<Tensor>> {
        let mut inputs = inputs.iter().map(|input| input.to_device(device)).collect::<Result<Vec<_>>>()?;
        for input in &mut inputs[..tracked] {
            *input = Var::from_tensor(input)?.into_inner();
        }
        let mut results = form(&inputs)?;
        let mut mix = Tensor::new(0f32, device)?;
        for (index, output) in results.iter().enumerate() {
            let shares = random(&format!("mix {index}"), output.shape(), 1.0).to_device(device)?;
            mix = (mix + (output * shares)?.sum_all()?)?;
        }
        let gradients = mix.backward()?;
        results
            .extend(inputs[..tracked].iter().map(|input| gradients.get(input).expect("no gradient").clone()));
        Ok(results)
    };
    let found = run(fused, device()).unwrap();
    let expected = run(plain, &Device::Cpu).unwrap();
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
        let what = format!("{what}, result {index} of shape {:?}", found.shape());
        let values = to_host(found).unwrap();
        assert_eq!(found.shape(), expected.shape(), "{what}");
        assert!(values.iter().all(|value| value.is_finite()), "{what} is not finite");
        assert_close(&what, &values, &to_host(expected).unwrap());
    }
}

fn cases() -> impl Iterator<Item = (usize, usize, f32)> {
    SIZES.into_iter().flat_map(|(rows, width)| SCALES.map(|scale| (rows, width, scale)))
}

/// [skills, episodes], for episodes of every length from 1 up.
fn mask(skills: usize, episodes: usize) -> Tensor {
    let values = (0..skills * episodes).map(|k| f32::from(k / episodes <= k % episodes % skills));
    Tensor::from_vec(values.collect(), (skills, episodes), &Device::Cpu).unwrap()
}

#[test]
fn linear_matches() {
    for (rows, width, scale) in cases() {
        for activation in [Activation::None, Activation::Relu, Activation::Tanh] {
            let inputs =
                [random("x", (rows, 5), 1.0), random("w", (width, 5), 1.0), random("b", width, scale)];
            let fused = |t: &[Tensor]| Ok(vec![linear(&t[0], &t[1], &t[2], activation)?]);
            compare("linear", &inputs, 3, &fused, &|t| {
                Ok(vec![plain::linear(&t[0], &t[1], &t[2], activation)?])
            });
        }
    }
}

#[test]
fn convolution_and_pooling_match() {
    for (shape, side, stride) in
        [((1, 1, 1, 1), 3, 1), ((11, 7, 6, 3), 4, 2), ((2, 5, 9, 17), 3, 1), ((3, 8, 5, 2), 3, 2)]
    {
        let window = Window { side, stride };
        let inputs =
            [random("x", shape, 1.0), random("w", (5, side * side * shape.3), 0.3), random("b", 5, 1.0)];
        for activation in [Activation::None, Activation::Relu] {
            let plain = |t: &[Tensor]| {
                Ok(vec![plain::convolution(&t[0], &t[1], &t[2], window, activation)?.flatten_all()?])
            };
            for form in [convolution, convolution::all_at_once] {
                let fused =
                    |t: &[Tensor]| Ok(vec![form(&t[0], &t[1], &t[2], window, activation)?.flatten_all()?]);
                compare("convolution", &inputs, 3, &fused, &plain);
            }
        }
        let positive = inputs[0].exp().unwrap();
        let fused = |t: &[Tensor]| Ok(vec![max_pool(&t[0], window)?]);
        compare("pooling", &[positive], 1, &fused, &|t| Ok(vec![plain::max_pool(&t[0], window)?]));
    }
}

#[test]
fn a_convolutions_gradient_has_the_same_bits_on_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| {
        crate::testing::on_threads(threads, || {
            let weight = Var::from_tensor(&random("w", (4, 18), 1.0))?;
            let window = Window { side: 3, stride: 1 };
            let maps = convolution(
                &random("x", (50, 6, 6, 2), 1.0),
                &weight,
                &random("b", 4, 1.0),
                window,
                Activation::Relu,
            )?;
            to_host(maps.sqr()?.sum_all()?.backward()?.get(&weight).expect("no gradient"))
        })
        .unwrap()
    });
    assert_eq!(one, three);
}

#[test]
fn layer_norm_matches() {
    for (rows, width, scale) in cases() {
        let fused = |t: &[Tensor]| Ok(vec![layer_norm_relu(&t[0])?]);
        compare("layer norm", &[random("x", (rows, width), scale)], 1, &fused, &|t| {
            Ok(vec![plain::layer_norm_relu(&t[0])?])
        });
    }
}

#[test]
fn lstm_matches() {
    for ((batch, width, scale), steps) in cases().flat_map(|case| [(case, 1), (case, 5)]) {
        let inputs = [
            random("gates", (steps * batch, 4 * width), scale),
            random("weights", (4 * width, width), 0.2),
            random("hidden", (batch, width), 0.5),
            random("cell", (batch, width), scale.sqrt()),
        ];
        let run = |form: fn(&Tensor, &Tensor, &LstmState) -> Result<(Tensor, LstmState)>, t: &[Tensor]| {
            let (outputs, last) =
                form(&t[0], &t[1], &LstmState { hidden: t[2].clone(), cell: t[3].clone() })?;
            Ok(vec![outputs, last.hidden.detach(), last.cell.detach()])
        };
        compare("lstm", &inputs, 2, &|t| run(lstm, t), &|t| run(plain::lstm, t));
    }
}

#[test]
fn minimum_matches() {
    for (rows, width, _) in cases() {
        // Rounding makes some equal.
        let inputs = ["first", "second"].map(|name| random(name, (rows, width), 1.0).round().unwrap());
        compare("minimum", &inputs, 2, &|t| Ok(vec![minimum(&t[0], &t[1])?]), &|t| {
            Ok(vec![t[0].minimum(&t[1])?])
        });
    }
}

#[test]
fn a_result_that_is_unused_or_used_twice_has_its_own_gradient() {
    let inputs = ["mean", "spread", "noise"].map(|name| random(name, (3, 7), 1.0));
    let of = |t: &[Tensor]| Gaussian { mean: t[0].clone(), spread: t[1].clone(), scale: 1.0 };
    let some = |out: Sample| vec![out.kl.clone(), out.z, out.kl];
    compare("gaussian", &inputs, 2, &|t| of(t).sample(&t[2]).map(some), &|t| {
        plain::gaussian(&of(t), &t[2], true).map(some)
    });
}

#[test]
fn gaussian_matches() {
    for ((rows, width, scale), is_noise) in cases().flat_map(|case| [(case, true), (case, false)]) {
        // Far below zero the variance is too small for `z − mean` to keep any digits.
        let spread =
            random("spread", (rows, width), scale).maximum(if is_noise { -3.0 } else { -12.0 }).unwrap();
        let inputs =
            [random("mean", (rows, width), scale.sqrt()), spread, random("given", (rows, width), 1.0)];
        let of = |t: &[Tensor]| Gaussian { mean: t[0].clone(), spread: t[1].clone(), scale: 0.7 };
        let all = |out: Sample| vec![out.z, out.log_probability, out.kl];
        let fused = |t: &[Tensor]| if is_noise { of(t).sample(&t[2]) } else { of(t).score(&t[2]) }.map(all);
        compare("gaussian", &inputs, 2, &fused, &|t| plain::gaussian(&of(t), &t[2], is_noise).map(all));
    }
}

#[test]
fn divergence_matches() {
    for (rows, width, scale) in cases() {
        let spread = |name| random(name, (rows, width), scale).maximum(-3.0).unwrap();
        let inputs = [
            random("mean", (rows, width), 1.0),
            spread("own"),
            random("other", (rows, width), 1.0),
            spread("its"),
        ];
        let of = |t: &[Tensor], scale| Gaussian { mean: t[0].clone(), spread: t[1].clone(), scale };
        for tracked in [2, 4] {
            let fused = |t: &[Tensor]| Ok(vec![of(t, 0.7).divergence_from(&of(&t[2..], 1.2))?]);
            compare("divergence", &inputs, tracked, &fused, &|t| {
                Ok(vec![plain::divergence(&of(t, 0.7), &of(&t[2..], 1.2))?])
            });
        }
    }
}

#[test]
fn softmax_matches() {
    for (rows, width, scale) in cases() {
        let fused = |t: &[Tensor]| Ok(vec![softmax(&t[0])?, log_softmax(&t[0])?, one_hot_max(&t[0])?]);
        compare("softmax", &[random("logits", (rows, width), scale)], 1, &fused, &|t| {
            plain::softmax(&t[0]).map(Vec::from)
        });
    }
}

#[test]
fn a_collapsed_variance_stays_finite() {
    let row = |values: [f32; 3]| Var::new(&[values], device()).unwrap().into_inner();
    let gaussian = Gaussian { mean: row([0.0; 3]), spread: row([-1e4, -90.0, 1e4]), scale: 1.0 };
    let out = gaussian.sample(&row([0.5; 3]).detach()).unwrap();
    let loss = (out.log_probability + out.kl).unwrap();
    let gradients = loss.backward().unwrap();
    for tensor in [&loss, gradients.get(&gaussian.mean).unwrap(), gradients.get(&gaussian.spread).unwrap()] {
        assert!(to_host(tensor).unwrap().iter().all(|value| value.is_finite()));
    }
}

#[test]
fn stop_head_matches() {
    for (rows, _, scale) in cases() {
        // Thresholds on both sides of [0, 1] force the unlikely choice too.
        let inputs = [random("logits", (rows, 2), scale), (random("threshold", rows, 1.0) + 0.5).unwrap()];
        let fused = |t: &[Tensor]| {
            stop_head(&t[0], &t[1]).map(|out| vec![out.log_probability, out.probability, out.stop])
        };
        compare("stop", &inputs, 1, &fused, &|t| plain::stop_head(&t[0], &t[1]).map(Vec::from));
    }
}

#[test]
fn reference_differences_match() {
    for (segments, actions, scale) in cases() {
        let bounds = [Some(0.8), Some(f32::MAX), None];
        let entries: Vec<_> =
            (0..actions).map(|action| ((5 * action + 2) % (actions + 2), bounds[action % 3])).collect();
        let inputs =
            [random("poses", (segments, 9, actions + 2), scale), random("start", (segments, actions), 1.0)];
        let fused = |t: &[Tensor]| {
            Ok(vec![reference_differences(&t[0], &t[1], &ColumnMap::new(&entries, device())?)?])
        };
        compare("differences", &inputs, 0, &fused, &|t| {
            Ok(vec![plain::reference_differences(&t[0], &t[1], &entries)?])
        });
    }
}

#[test]
fn losses_match() {
    for (episodes, skills, scale) in cases() {
        let advantage = |name| random(name, (skills, episodes), scale);
        let mut inputs = Vec::from(["z", "stop", "kl"].map(|name| random(name, skills * episodes, 1.0)));
        inputs.push(Tensor::stack(&[advantage("a"), advantage("b"), mask(skills, episodes)], 0).unwrap());
        let fused = |t: &[Tensor]| Ok(vec![episode_losses([&t[0], &t[1], &t[2]], &t[3])?]);
        compare("losses", &inputs, 3, &fused, &|t| {
            Ok(vec![plain::episode_losses([&t[0], &t[1], &t[2]], &t[3])?])
        });
    }
}

#[test]
fn mean_squared_error_matches() {
    for (rows, width, scale) in cases() {
        let inputs = [random("prediction", (rows, width), scale), random("target", (rows, width), 1.0)];
        let fused = |t: &[Tensor]| Ok(vec![mean_squared_error(&t[0], &t[1])?]);
        compare("error", &inputs, 1, &fused, &|t| Ok(vec![plain::mean_squared_error(&t[0], &t[1])?]));
    }
}

#[test]
fn a_bias_sums_more_rows_than_one_thread_takes() {
    let inputs = [random("x", (1000, 2), 1.0), random("w", (3, 2), 1.0), random("b", 3, 1.0)];
    let fused = |t: &[Tensor]| Ok(vec![linear(&t[0], &t[1], &t[2], Activation::None)?]);
    compare("linear", &inputs, 3, &fused, &|t| {
        Ok(vec![plain::linear(&t[0], &t[1], &t[2], Activation::None)?])
    });
}

#[test]
fn taking_and_summing_rows_match() {
    for (rows, width) in SIZES {
        let places = Vec::from_iter((0..2 * rows as u32).map(|term| term * term % rows as u32));
        let inputs = [random("table", (rows, width), 1.0), random("terms", (places.len(), width), 1.0)];
        let fused = |t: &[Tensor]| Ok(vec![rows_at(&t[0], &places)?, sums_at(&t[1], &places, rows)?]);
        compare("rows", &inputs, 2, &fused, &|t| {
            let places = Tensor::new(&places[..], &Device::Cpu)?;
            Ok(vec![t[0].index_select(&places, 0)?, t[0].zeros_like()?.index_add(&places, &t[1], 0)?])
        });
        assert!(rows_at(&inputs[0], &[rows as u32]).is_err());
    }
}

#[test]
fn the_furthest_of_the_last_slots_matches() {
    for (slots, new, span) in [(1, 1, 1), (5, 5, 3), (9, 2, 8), (7, 4, 4)] {
        let inputs = [random("known", (3, slots, 19), 1.0)];
        compare("furthest", &inputs, 1, &|t| Ok(vec![furthest_of_last(&t[0], new, span)?]), &|t| {
            let at = |now: usize| {
                let first = now.saturating_sub(span - 1);
                let window = t[0].narrow(1, first, now + 1 - first)?.contiguous()?;
                window.gather(&window.broadcast_sub(&t[0].narrow(1, now, 1)?)?.abs()?.argmax_keepdim(1)?, 1)
            };
            Ok(vec![Tensor::cat(&(slots - new..slots).map(at).collect::<Result<Vec<_>>>()?, 1)?])
        });
    }
}

#[test]
fn nothing_under_the_mask_reaches_a_result() {
    let mask = Tensor::new(&[[1f32], [0.0]], device()).unwrap();
    let values = Tensor::new(&[[2f32], [f32::NAN]], device()).unwrap();
    let term = values.flatten_all().unwrap();
    let weights = Tensor::stack(&[&values, &values, &mask], 0).unwrap();
    assert_eq!(to_host(&episode_losses([&term; 3], &weights).unwrap()).unwrap(), [-4.0, -4.0, 2.0]);
}

#[test]
fn a_wrong_shape_is_refused_before_any_kernel_runs() {
    let x = random("x", (2, 3), 1.0);
    let w = random("w", (4, 3), 1.0);
    assert!(linear(&x, &w, &random("b", 5, 1.0), Activation::None).is_err());
    assert!(lstm(&x, &w, &LstmState::zeros(2, 3, &Device::Cpu).unwrap()).is_err());
    assert!(Gaussian { mean: x.clone(), spread: x.clone(), scale: 1.0 }.score(&w).is_err());
    let map = ColumnMap::new(&[(0, None), (1, None), (3, None)], &Device::Cpu).unwrap();
    assert!(reference_differences(&random("poses", (2, 5, 3), 1.0), &x, &map).is_err());
}
