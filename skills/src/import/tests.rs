//! `scripts/reference/import_fixtures.py` makes the files, and PyTorch's outputs for them.

use std::path::PathBuf;

use super::*;
use crate::SKILLS_FORMAT;
use crate::demos::Role;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/pytorch").join(name)
}

fn base(columns: usize) -> Import {
    let columns = (0..columns).map(|index| Column { name: format!("j{index}"), role: Role::Joint }).collect();
    Import { columns, rate_hz: 10.0, ..Import::default() }
}

fn mlp(nonlinearity: Nonlinearity) -> Import {
    Import { nonlinearity: Some(nonlinearity), ..base(3) }
}

fn lstm(columns: usize, z_at_every_step: bool) -> Import {
    Import { length: Some(5), z_at_every_step: Some(z_at_every_step), ..base(columns) }
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

#[test]
fn imported_decoders_write_what_pytorch_writes() {
    use Nonlinearity::*;
    let layers = ["into", "middle", "last"].map(String::from).into();
    let normalised = Import { mean: some("mean"), scale: some("std"), ..mlp(Relu) };
    let cases = [
        ("published.pth", "published", lstm(16, false)),
        ("published.pth", "published_every", lstm(16, true)),
        ("shared_storage.pth", "shared_storage", lstm(3, false)),
        ("cell.safetensors", "cell", lstm(3, true)),
        ("deep.safetensors", "tanh", mlp(Tanh)),
        ("deep.safetensors", "relu", mlp(Relu)),
        ("deep.safetensors", "leaky_relu", mlp(LeakyRelu)),
        ("deep.safetensors", "elu", mlp(Elu)),
        ("deep.safetensors", "gelu", mlp(Gelu)),
        ("deep.safetensors", "silu", mlp(Silu)),
        ("float16.pth", "float16", mlp(Relu)),
        ("bfloat16.pth", "bfloat16", mlp(Relu)),
        ("float64.pth", "float64", mlp(Relu)),
        ("named.pth", "named", mlp(Relu)),
        ("square.pth", "square", Import { layers, ..mlp(Relu) }),
        (
            "checkpoint.pth",
            "checkpoint",
            Import { key: some("nets.ema"), prefix: some("decoder."), ..normalised },
        ),
    ];
    let expected = weights::read(&fixture("outputs.safetensors"), None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("skills.safetensors");
    for (file, name, import) in cases {
        import.read(&fixture(file)).unwrap().0.to_file().unwrap().write(&path, SKILLS_FORMAT).unwrap();
        let skills = Skills::read(&path, &Device::Cpu).unwrap();
        let z = &expected["z"];
        let poses = skills.decode(z, &vec![0.0; z.dims()[0] * import.columns.len()]).unwrap().poses;
        let errors = to_host(&(poses - &expected[name]).unwrap()).unwrap();
        assert!(errors.iter().all(|error| error.abs() < 1e-5), "{name}: {errors:?}");
    }
}

#[test]
fn what_cannot_be_imported_or_known_is_named() {
    let relu = || mlp(Nonlinearity::Relu);
    let refused = |key: &str| Import { key: some(key), ..lstm(3, false) };
    let cases = [
        ("refused.pth", refused("bidirectional"), "lstm is a bidirectional LSTM"),
        ("refused.pth", refused("projected"), "lstm is an LSTM with a projection"),
        ("refused.pth", refused("gru"), "lstm is a GRU"),
        ("refused.pth", refused("layer_norm"), "1 is a norm layer"),
        ("refused.pth", refused("batch_norm"), "1 is a batch norm layer"),
        ("refused.pth", refused("nan"), "output.bias holds NaN"),
        ("refused.pth", refused("two_heads"), "do not form one decoder"),
        ("refused.pth", refused("absent"), "Give --key \"batch_norm\" or"),
        ("old.pth", relu(), "pre-zip format"),
        ("module.pth", relu(), "a whole pickled module"),
        ("square.pth", relu(), "more than one order"),
        ("checkpoint.pth", relu(), "\"nets.ema\", \"nets.model\". Choose one with --key"),
        ("checkpoint.pth", Import { key: some("nets.ema"), ..relu() }, "belongs to an encoder"),
        (
            "checkpoint.pth",
            Import { key: some("nets.ema"), prefix: some("dec"), ..relu() },
            "It has decoder.0",
        ),
        ("published.pth", base(16), "Give --length POSES, and --feed-z"),
        ("published.pth", lstm(3, false), "writes 16 columns, and --columns names 3"),
        ("deep.safetensors", base(3), "Give --activation"),
        ("deep.safetensors", Import { length: Some(4), ..relu() }, "not 4 poses of 3 columns"),
        ("deep.safetensors", Import { scale: some("1,2"), ..relu() }, "--scale has 2 numbers"),
    ];
    for (file, import, wanted) in cases {
        let error = format!("{:#}", import.read(&fixture(file)).err().expect(wanted));
        assert!(error.contains(file) && error.contains(wanted), "{error}");
    }
}

#[test]
fn no_cut_or_flipped_bit_in_an_archive_changes_what_is_imported() {
    let folder = tempfile::tempdir().unwrap();
    let import = mlp(Nonlinearity::Relu);
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("file"), bytes).unwrap();
        let skills = import.read(&folder.path().join("file")).map_err(|error| format!("{error:#}"))?.0;
        Ok::<_, String>(skills.to_file().unwrap().to_bytes(SKILLS_FORMAT).unwrap())
    };
    assert!(read(b"version https://git-lfs.github.com/spec/v1\n").unwrap_err().contains("Git LFS pointer"));
    for name in ["named.pth", "deep.safetensors"] {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for end in (9..bytes.len()).step_by(37) {
            assert!(read(&bytes[..end]).unwrap_err().contains("cut off"), "{name} at {end}");
        }
    }
    let bytes = std::fs::read(fixture("named.pth")).unwrap();
    let whole = read(&bytes).unwrap();
    for index in (0..bytes.len()).step_by(5) {
        let mut flipped = bytes.clone();
        flipped[index] ^= 1 << (index % 8);
        assert!(read(&flipped).ok().is_none_or(|found| found == whole), "byte {index}");
    }
}
