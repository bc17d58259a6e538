//! Gives C the conversions between doubles and decimals of Zig's standard library: Ryu and Eisel-Lemire.
//! QuickJS's own are as exact, and ten times slower.
const std = @import("std");
const fmt = std.fmt;

/// The fewest digits that still mean this positive, finite value.
export fn shortest_decimal(value: f64, exponent: *i32) u64 {
    const decimal = fmt.float.binaryToDecimal(u64, @bitCast(value), 52, 11, false, &fmt.float.Backend64_TablesFull);
    exponent.* = decimal.exponent;
    return decimal.mantissa;
}

export fn parse_decimal(text: [*]const u8, length: usize) f64 {
    return fmt.parseFloat(f64, text[0..length]) catch std.math.nan(f64);
}
