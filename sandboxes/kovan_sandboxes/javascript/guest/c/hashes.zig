//! Gives C the hashes of Zig's standard library, which comes with the compiler that builds the guest.
const crypto = @import("std").crypto;
const sha2 = crypto.hash.sha2;

/// In the order of IN_GUEST in js/modules/crypto/hashes.js.
const algorithms = .{ crypto.hash.Md5, crypto.hash.Sha1, sha2.Sha224, sha2.Sha256, sha2.Sha384, sha2.Sha512 };

export fn zig_digest(
    algorithm: u32,
    data: [*]const u8,
    size: usize,
    key: ?[*]const u8,
    key_size: usize,
    out: [*]u8,
) usize {
    inline for (algorithms, 0..) |Hash, index| {
        if (algorithm == index) {
            const digest = out[0..Hash.digest_length];
            if (key) |secret| {
                crypto.auth.hmac.Hmac(Hash).create(digest, data[0..size], secret[0..key_size]);
            } else {
                Hash.hash(data[0..size], digest, .{});
            }
            return digest.len;
        }
    }
    return 0;
}
