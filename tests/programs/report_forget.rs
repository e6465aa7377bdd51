// Forgets a vector, whose memory the standard library allocated.
#[inline(never)]
fn forget_numbers(count: usize) {
    let numbers: Vec<u64> = std::hint::black_box(vec![7; count]);
    std::mem::forget(numbers);
}

fn main() {
    for _ in 0..std::hint::black_box(10) {
        forget_numbers(std::hint::black_box(111));
    }
}
