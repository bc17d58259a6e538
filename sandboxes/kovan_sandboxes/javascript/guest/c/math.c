// The functions of `Math` that V8 and the C library round differently. Each does its arithmetic in the order of
// fdlibm, which V8 follows, so that a distance or a logarithm agrees to the last digit. Odd cases go to the library.
#include <math.h>
#include <stdint.h>

#include "guest.h"

static const double LN2 = 6.93147180559945286227e-01;

typedef union {
    double value;
    struct {
        uint32_t low, high;
    };
} Words;

static double polynomial(double x, const double *coefficients, int count) {
    double sum = coefficients[--count];
    while (count--) sum = coefficients[count] + x * sum;
    return sum;
}

// Of `x + tail`, within an eighth of a turn of zero.
static double small_sine(double x, double tail, bool has_tail) {
    static const double first = -1.66666666666666324348e-01,
                        rest[] = {8.33333333332248946124e-03, -1.98412698298579493134e-04, 2.75573137070700676789e-06,
                                  -2.50507602534068634195e-08, 1.58969099521155010221e-10};
    double square = x * x, cube = square * x, series = polynomial(square, rest, 5);
    return has_tail ? x - ((square * (0.5 * tail - cube * series) - tail) - cube * first)
                    : x + cube * (first + square * series);
}

static double small_cosine(double x, double tail) {
    static const double terms[] = {4.16666666666666019037e-02, -1.38888888888741095749e-03,
                                   2.48015872894767294178e-05, -2.75573143513906633035e-07,
                                   2.08757232129817482790e-09, -1.13596475577881948265e-11};
    uint32_t high = (Words){fabs(x)}.high;
    double quarter = high < 0x3fd33333 ? 0 : high > 0x3fe90000 ? 0.28125 : (Words){.high = high - 0x00200000}.value;
    double square = x * x, series = square * polynomial(square, terms, 6);
    return (1 - quarter) - ((0.5 * square - quarter) - (square * series - x * tail));
}

// The sine of a positive `x` plus `quarters` quarter turns.
static double turned_sine(double x, int quarters) {
    static const double heads[] = {1.57079632673412561417e+00, 6.07710050630396597660e-11, 2.02226624871116645580e-21},
                        tails[] = {6.07710050650619224932e-11, 2.02226624879595063154e-21, 8.47842766036889956997e-32};
    int turns = (Words){x}.high <= 0x3fe921fb ? 0 : x * 6.36619772367581382433e-01 + 0.5;
    double rest = x - turns * heads[0], correction = turns * tails[0];
    for (int step = 1; step < 3 && turns && ilogb(x) - ilogb(rest - correction) > (step == 1 ? 16 : 49); step++) {
        double before = rest, part = turns * heads[step];
        rest = before - part;
        correction = turns * tails[step] - ((before - rest) - part);
    }
    double head = rest - correction, tail = (rest - head) - correction;
    double result = (turns + quarters) & 1 ? small_cosine(head, tail) : small_sine(head, tail, turns);
    return (turns + quarters) & 2 ? -result : result;
}

static bool is_moderate(double x) { return fabs(x) > 0x1p-27 && fabs(x) < 8e5; }

double v8_sin(double x) { return is_moderate(x) ? turned_sine(fabs(x), x < 0 ? 2 : 0) : sin(x); }
double v8_cos(double x) { return is_moderate(x) ? turned_sine(fabs(x), 1) : cos(x); }

// V8 makes this one case exact.
double v8_exp(double x) { return x == 1 ? M_E : exp(x); }

double v8_log(double x) {
    static const double ln2_head = 6.93147180369123816490e-01, ln2_tail = 1.90821492927058770002e-10,
                        even[] = {3.999999999940941908e-01, 2.222219843214978396e-01, 1.531383769920937332e-01},
                        odd[] = {6.666666666666735130e-01, 2.857142874366239149e-01, 1.818357216161805012e-01,
                                 1.479819860511658591e-01};
    if (!isnormal(x) || x < 0) return log(x);
    int32_t fraction = (Words){x}.high & 0xfffff;
    int power = ilogb(x) + (fraction + 0x95f64 >= 0x100000);
    double f = scalbn(x, -power) - 1;
    if (((fraction + 2) & 0xfffff) < 3)
        return power * ln2_head - ((f * f * (0.5 - 0.33333333333333333 * f) - power * ln2_tail) - f);
    double s = f / (2 + f), square = s * s, fourth = square * square, half_f_squared = 0.5 * f * f;
    double series = square * polynomial(fourth, odd, 4) + fourth * polynomial(fourth, even, 3);
    if (((fraction - 0x6147a) | (0x6b851 - fraction)) > 0)
        return power * ln2_head - ((half_f_squared - (s * (half_f_squared + series) + power * ln2_tail)) - f);
    return power * ln2_head - ((s * (f - series) - power * ln2_tail) - f);
}

double v8_log10(double x) {
    if (!isnormal(x) || x < 0) return log10(x);
    int power = ilogb(x) + (x < 1);
    return (power * 3.69423907715893078616e-13 + 4.34294481903251816668e-01 * v8_log(scalbn(x, -power))) +
           power * 3.01029995663611771306e-01;
}

// `half * exp(size)`, also where `exp(size)` alone would overflow.
static double half_exp(double half, double size) {
    return (Words){size}.high < 0x40862e42 ? half * exp(size) : half * exp(size / 2) * exp(size / 2);
}

double v8_sinh(double x) {
    double size = fabs(x), half = copysign(0.5, x);
    if (!(size > 0x1p-28)) return x;
    if (size >= 22) return half_exp(half, size);
    double t = expm1(size);
    return half * (size < 1 ? 2 * t - t * t / (t + 1) : t + t / (t + 1));
}

double v8_cosh(double x) {
    double size = fabs(x);
    if (!(size < 22)) return half_exp(0.5, size);
    double t = expm1(size), whole = v8_exp(size);
    if ((Words){size}.high < 0x3fd62e43) return 1 + t * t / (2 * (1 + t));
    return 0.5 * whole + 0.5 / whole;
}

double v8_tanh(double x) {
    double size = fabs(x);
    if (!(size > 0x1p-28 && size < 22)) return tanh(x);
    double t = expm1(size >= 1 ? 2 * size : -2 * size);
    return copysign(size >= 1 ? 1 - 2 / (t + 2) : -t / (t + 2), x);
}

double v8_asinh(double x) {
    double size = fabs(x), square = x * x;
    if (!(size > 0x1p-28) || isinf(x)) return x;
    if (size > 0x1p28) return copysign(v8_log(size) + LN2, x);
    return copysign(
        size > 2 ? v8_log(2 * size + 1 / (sqrt(square + 1) + size)) : log1p(size + square / (1 + sqrt(1 + square))), x);
}

double v8_acosh(double x) {
    if (!(x >= 1)) return NAN;
    if (x >= 0x1p28) return v8_log(x) + LN2;
    return x > 2 ? v8_log(2 * x - 1 / (x + sqrt(x * x - 1))) : log1p((x - 1) + sqrt(2 * (x - 1) + (x - 1) * (x - 1)));
}

// Scaled by the largest, and summed with Kahan's correction.
NATIVE(v8_hypot) {
    double *values = js_malloc(ctx, argc * sizeof *values), largest = 0, sum = 0, lost = 0;
    bool has_nan = false;
    for (int i = 0; i < argc; i++) {
        if (JS_ToFloat64(ctx, &values[i], argv[i])) return js_free(ctx, values), JS_EXCEPTION;
        has_nan |= isnan(values[i]);
        largest = fmax(largest, fabs(values[i]));
    }
    for (int i = 0; i < argc; i++) {
        double scaled = values[i] / largest, term = scaled * scaled - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
    }
    js_free(ctx, values);
    return JS_NewFloat64(ctx, isinf(largest) ? largest : has_nan ? NAN : largest ? sqrt(sum) * largest : 0);
}
