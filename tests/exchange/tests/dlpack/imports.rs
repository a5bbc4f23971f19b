use std::ptr;

use gpuarray::dlpack::Tensor;
use gpuarray::prelude::*;
use gpuarray::{BackendKind, Result};

use crate::peer::{Edit, Peer, Raw, address};
use crate::{device, expect_refusal};

type Write = fn(&mut GpuArray<i32, 1>) -> Result<()>;

/// Each element is its own place.
fn counting(len: i32) -> Peer<i32> {
    Peer::new(&device(), &Vec::from_iter(0..len))
}

fn view<T: Element, const N: usize>(tensor: Tensor) -> Result<Expr<T, N>> {
    unsafe { Expr::from_dlpack(&device(), tensor) }
}

fn array<const N: usize>(tensor: Tensor) -> Result<GpuArray<i32, N>> {
    unsafe { GpuArray::from_dlpack(&device(), tensor) }
}

#[test]
fn any_strides_at_any_offset_are_read_where_they_lie() -> Result<()> {
    let peer = counting(40_000);
    let layouts = [[1001, 1], [1, 7], [-1001, -1], [1003, -2], [0, 1], [1, 0], [1, 1]];
    for (first, strides) in (20_000..20_004).flat_map(|first| layouts.map(|strides| (first, strides))) {
        let x = view::<i32, 2>(peer.lend(first, &[7, 1001], &strides))?;
        let place = |k: i64| (first as i64 + k / 1001 * strides[0] + k % 1001 * strides[1]) as i32;
        let expected: Vec<i32> = (0..7007).map(place).collect();
        assert_eq!(address(&x), address(&peer.memory) + 4 * first as usize);
        assert!(x.to_vec()? == expected && (&x + 0).to_vec()? == expected, "{strides:?} from {first}");
        assert_eq!(x.sum().get()?, expected.iter().map(|&x| i64::from(x)).sum());
        assert_eq!(from_fn!(&device(), [1], |[i]| x[[6, 1000 - i]]).to_vec()?, expected[7006..]);
    }
    assert_eq!(peer.deleted(), 28);
    Ok(())
}

#[test]
fn unusual_tensors_are_ordinary() -> Result<()> {
    let peer = counting(8);
    let no_lists = |raw: &mut Raw| (raw.shape, raw.strides) = (ptr::null(), ptr::null());
    assert_eq!(view::<i32, 0>(peer.lend_edited(5, &[], &[], no_lists)?)?.get()?, 5);
    let row_major = peer.lend_edited(1, &[2, 2], &[], |raw| raw.strides = ptr::null())?;
    assert_eq!(view::<i32, 2>(row_major)?.to_vec()?, [1, 2, 3, 4]);
    let empty = || peer.lend_edited(0, &[0, 3], &[3, 1], |raw| raw.data = 0);
    assert_eq!(view::<i32, 2>(empty()?)?.sum_axis(0).to_vec()?, [0, 0, 0]);
    array::<2>(empty()?)?.assign(1)?;
    assert_eq!(view::<i32, 2>(peer.lend(2, &[1, 2], &[i64::MIN, 1]))?.to_vec()?, [2, 3]);
    // A stride of -1 from CuPy.
    assert_eq!(view::<i32, 1>(peer.lend(2, &[3], &[(1 << 62) - 1]))?.to_vec()?, [2, 1, 0]);
    assert_eq!(peer.deleted(), 6);
    Ok(())
}

#[test]
fn any_non_zero_byte_is_true() -> Result<()> {
    let peer = Peer::new(&device(), &[9u8, 0, 1, 2, 128, 255]);
    let x = view::<bool, 1>(peer.lend_edited(1, &[5], &[1], |raw| raw.dtype = [6, 8])?)?;
    assert_eq!(x.to_vec()?, [false, true, true, true, true]);
    assert_eq!((!&x).to_vec()?, [true, false, false, false, false]);
    assert_eq!((x.count_true().get()?, x.cast::<u8>().to_vec()?), (4, vec![0, 1, 1, 1, 1]));
    assert_eq!((x.equal(true).count_true().get()?, x.nonzero()?.to_vec()?), (4, vec![1, 2, 3, 4]));
    Ok(())
}

#[test]
fn a_tensor_lives_until_its_last_use_on_any_stream() -> Result<()> {
    let peer = counting(1 << 20);
    let x = view::<i32, 1>(peer.lend(0, &[1 << 20], &[1]))?;
    let doubled = &x * 2;
    drop(x);
    let y = device().new_stream()?.scope(|| doubled.eval())?;
    assert_eq!(peer.deleted(), 0);
    drop(doubled);
    assert_eq!(peer.deleted(), 1);
    let mut memory = peer.memory;
    memory.assign(0)?;
    assert!(y.to_vec()?.into_iter().eq((0..1 << 20).map(|x| 2 * x)));
    Ok(())
}

#[test]
fn a_view_is_never_written() -> Result<()> {
    let peer = counting(4);
    let writes: [Write; 5] = [
        |x| x.assign(9),
        |x| x.assign_slice(s![..1], 9),
        |x| x.copy_from(&[9; 4]),
        |x| x.scatter(0, &GpuArray::<u32, 1>::zeros(&device(), [1])?, 9),
        |x| mapidx!([1], |[i], x| x[i] = 9, x),
    ];
    for write in writes {
        let mut x = view::<i32, 1>(peer.lend(0, &[4], &[1]))?.eval()?;
        assert_eq!(address(&x), address(&peer.memory));
        write(&mut x)?;
        assert_eq!((x.to_vec()?[0], peer.memory.to_vec()?), (9, vec![0, 1, 2, 3]));
    }
    Ok(())
}

#[test]
fn every_write_lands_in_the_tensor_and_nowhere_else_or_fails() -> Result<()> {
    let writes: [(Write, [i32; 3]); 8] = [
        (|x| x.assign(&*x * 2), [8, 10, 12]),
        (|x| x.assign(x.slice(s![..;-1])), [6, 5, 4]),
        (|x| x.assign(x.scan(0, func!(|a, b| a + b))), [4, 9, 15]),
        (|x| x.assign_slice(s![1..], x.slice(s![..-1])), [4, 4, 5]),
        (|x| x.assign_slice(s![..], 1), [1, 1, 1]),
        (|x| x.copy_from(&[3, 2, 1]), [3, 2, 1]),
        (|x| x.scatter(0, &GpuArray::<u32, 1>::ones(&device(), [1])?, 9), [4, 9, 6]),
        (|x| mapidx!([1], |[i], x| x[i] = 9, x), [9, 5, 6]),
    ];
    for (write, expected) in writes {
        let peer = counting(9);
        let mut x = array::<1>(peer.lend(4, &[3], &[1]))?;
        let clone = x.clone();
        expect_refusal(write(&mut x), "shares it");
        assert_eq!(clone.to_vec()?, [4, 5, 6]);
        drop(clone);
        write(&mut x)?;
        drop(x);
        assert_eq!((peer.deleted(), peer.memory.to_vec()?), (1, [&[0, 1, 2, 3][..], &expected, &[7, 8]].concat()));
    }
    Ok(())
}

#[test]
fn a_swap_lands_in_both_tensors() -> Result<()> {
    let peer = counting(8);
    let (mut a, mut b) = (array::<1>(peer.lend(0, &[4], &[1]))?, array::<1>(peer.lend(4, &[4], &[1]))?);
    let (from_a, from_b) = (a.slice(s![..;-1]), Expr::from(&b));
    gpuarray::assign((&mut a, &mut b), (from_b, from_a))?;
    drop((a, b));
    assert_eq!(peer.memory.to_vec()?, [4, 5, 6, 7, 3, 2, 1, 0]);
    Ok(())
}

#[test]
fn a_refused_tensor_is_named_and_deleted_once() -> Result<()> {
    let peer = counting(8);
    let faults: [(Edit, &str); 12] = [
        (|raw| raw.version = [2, 3], "DLPack 2.3: gpuarray reads 1.x"),
        (|raw| raw.dtype = [2, 32], "float32 as an array of `i32`"),
        (|raw| raw.dtype = [10, 8], "type 10 with 8 bits"),
        (|raw| raw.lanes = 4, "int32 in 4 lanes"),
        (|raw| raw.rank = 0, "rank 0 as an array of rank 1"),
        (|raw| raw.device = [2, 7], "on `cuda:7` as an array on `c"),
        (|raw| raw.device = [10, 0], "DLPack's type 10"),
        (|raw| raw.data = 0, "data is null"),
        (|raw| raw.shape = ptr::null(), "shape is null"),
        (|raw| raw.shape = &-2, "negative length"),
        (|raw| raw.strides = &(-1 << 60), "outside the address space"),
        (|raw| raw.byte_offset = 2, "not aligned"),
    ];
    for (k, (edit, words)) in faults.into_iter().enumerate() {
        expect_refusal(peer.lend_edited(0, &[2], &[1], edit).and_then(view::<i32, 1>), words);
        expect_refusal(peer.lend_edited(0, &[2], &[1], edit).and_then(array::<1>), words);
        assert_eq!(peer.deleted(), 2 * k + 2);
    }
    expect_refusal(array::<1>(peer.lend_edited(0, &[2], &[1], |raw| raw.flags = 1)?), "read-only");
    expect_refusal(array::<1>(peer.lend(0, &[2], &[2])), "strides [2] are not dense");
    expect_refusal(view::<[i32; 2], 1>(peer.lend(0, &[2], &[1])), "no type for `[i32; 2]`");
    match device().info().backend {
        BackendKind::Cuda => expect_refusal(array::<1>(peer.lend(1, &[2], &[1])), "multiple of 16 bytes"),
        _ => assert_eq!(array::<1>(peer.lend(1, &[2], &[1]))?.to_vec()?, [1, 2]),
    }
    assert_eq!(peer.deleted(), 28);
    expect_refusal(unsafe { Tensor::from_raw(ptr::null_mut()) }, "null");
    Ok(())
}

#[test]
#[ignore = "needs an OpenCL platform"]
fn opencl_is_refused_in_both_directions() -> Result<()> {
    let opencl = gpuarray::open_device("opencl")?;
    let peer = counting(2);
    expect_refusal(unsafe { Expr::<i32, 1>::from_dlpack(&opencl, peer.lend(0, &[2], &[1])) }, "OpenCL");
    assert_eq!(peer.deleted(), 1);
    expect_refusal(unsafe { GpuArray::from_slice(&opencl, [1], &[1])?.into_dlpack(None) }, "OpenCL");
    Ok(())
}

#[test]
fn bytes_at_an_odd_address_may_be_reinterpreted() -> Result<()> {
    let bytes: Vec<u8> = [0].into_iter().chain([2.0f32; 64].into_iter().flat_map(f32::to_le_bytes)).collect();
    let peer = Peer::new(&device(), &bytes);
    let x = view::<u8, 2>(peer.lend_edited(1, &[8, 32], &[32, 1], |raw| raw.dtype = [1, 8])?)?.reinterpret::<f32>();
    assert_eq!(x.matmul(&x).to_vec()?, [32.0; 64]);
    assert_eq!(from_fn!(&device(), [8], |[k]| x[[k, k]]).to_vec()?, [2.0; 8]);
    Ok(())
}
