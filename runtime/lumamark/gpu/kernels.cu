// The full-resolution steps, for a frame on the GPU. pixels/kernels.py has their CPU versions:
// `add` and `lay` give the same bits, and `shrink` the same sums in another order.
// No thread depends on another, so the tests can also run this file as plain C++.
// kernels.py packs the structures, and defines RESIDUAL_STEPS, RESIDUAL_LIMIT, RUN and ROWS.

struct Frame {
    char *data;
    long long row_stride, pixel_stride, colour_stride;  // in bytes
    int height, width;
};

struct Grid {
    float *data;
    int height, width;
};

// For each target place: the first source place, and `count` weights from there on.
template <typename Weight>
struct Taps {
    const unsigned *firsts;
    const Weight *weights;
    long long count;
};

struct Colours {
    float weights[3];
    int count;
};

struct Coding {
    int dropped_bits, padding_bits, lowest, highest;
};

// Neighbours that are loaded and stored as one word.
template <typename Value, int N>
struct alignas(N * sizeof(Value)) Run {
    Value at[N];
};

// One thread averages the pixels under one place of the grid.
template <typename Sample>
__device__ void shrink(Frame frame, Colours colours, Taps<float> rows, Taps<float> columns, Grid grid) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= grid.width || y >= grid.height) return;
    const int top = rows.firsts[y], left = columns.firsts[x];
    // Taps are padded with zeros, which at the frame's edge lie outside it.
    const int down = min(int(rows.count), frame.height - top);
    const int across = min(int(columns.count), frame.width - left);
    const float *row_shares = rows.weights + y * rows.count, *column_shares = columns.weights + x * columns.count;
    const char *corner = frame.data + top * frame.row_stride + left * frame.pixel_stride;

    float total = 0;
#pragma unroll
    for (int colour = 0; colour < 3; colour++) {
        if (colour == colours.count) break;
        for (int i = 0; i < across; i++) {
            const char *place = corner + colour * frame.colour_stride + i * frame.pixel_stride;
            float column = 0;
            for (int j = 0; j < down; j++, place += frame.row_stride)
                column += __ldg(row_shares + j) * __ldg(reinterpret_cast<const Sample *>(place));
            total += colours.weights[colour] * __ldg(column_shares + i) * column;
        }
    }
    grid.data[y * grid.width + x] = total;
}

__device__ inline int fixed_point(const float *level) {
    return int(fminf(fmaxf(__ldg(level), -RESIDUAL_LIMIT), RESIDUAL_LIMIT) * RESIDUAL_STEPS);
}

// Add within the legal range. A sample outside it is never pushed further out, nor pulled in.
__device__ inline int legal(int old, int change, Coding coding) {
    return min(max(old + change, min(old, coding.lowest)), max(old, coding.highest));
}

// Enlarge one row of the residual at N places, in fixed point.
template <int N>
__device__ Run<int, N> enlarge(Grid residual, int y, Run<unsigned, N> firsts, Run<short, N> fractions) {
    const float *row = residual.data + min(y, residual.height - 1) * residual.width;
    Run<int, N> values;
#pragma unroll
    for (int i = 0; i < N; i++) {
        const int first = firsts.at[i];
        const int left = fixed_point(row + first), right = fixed_point(row + min(first + 1, residual.width - 1));
        values.at[i] = left + ((right - left) * fractions.at[i] >> 15);
    }
    return values;
}

// One thread stamps N columns of ROWS rows, which share a few enlarged rows of the residual.
// Taps hold Q15 fractions. `dither` is 8x8.
template <typename Sample, int N>
__device__ void add(
    Frame frame, Coding coding, Taps<short> rows, Taps<short> columns, Grid residual, const short *dither
) {
    const int x = N * (blockIdx.x * blockDim.x + threadIdx.x), top = ROWS * (blockIdx.y * blockDim.y + threadIdx.y);
    if (x >= frame.width || top >= frame.height) return;
    char *corner = frame.data + top * frame.row_stride + x * frame.pixel_stride;
    const auto firsts = *reinterpret_cast<const Run<unsigned, N> *>(columns.firsts + x);
    const auto fractions = *reinterpret_cast<const Run<short, N> *>(columns.weights + x);

    Run<Sample, N> samples[ROWS];  // all loads come first, so that they wait for memory together
#pragma unroll
    for (int j = 0; j < ROWS; j++)
        if (top + j < frame.height) samples[j] = *reinterpret_cast<Run<Sample, N> *>(corner + j * frame.row_stride);

    int held = rows.firsts[top];
    auto upper = enlarge(residual, held, firsts, fractions), lower = enlarge(residual, held + 1, firsts, fractions);
#pragma unroll
    for (int j = 0; j < ROWS; j++) {
        const int y = top + j;
        if (y >= frame.height) break;
        if (int(rows.firsts[y]) != held) {  // a residual is no taller than its frame, so this is its next row
            held++;
            upper = lower;
            lower = enlarge(residual, held + 1, firsts, fractions);
        }
        const int weight = rows.weights[y] >> 8;  // Q7, as on the CPU
        const auto thresholds = *reinterpret_cast<const Run<short, N> *>(dither + 8 * (y & 7) + (x & 7));
        Run<Sample, N> stamped;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int level = upper.at[i] + ((lower.at[i] - upper.at[i]) * weight >> 7) + thresholds.at[i];
            const int change = (level >> coding.dropped_bits) * (1 << coding.padding_bits);
            stamped.at[i] = legal(samples[j].at[i], change, coding);
        }
        *reinterpret_cast<Run<Sample, N> *>(corner + j * frame.row_stride) = stamped;
    }
}

// A mid-grey plane that carries a residual, as in marking/stamp/overlay.py.
struct Overlay {
    const char *data;
    int middle, unused;
};

// One thread stamps one column of ROWS rows. The overlay's rows are packed, and it has the frame's size.
template <typename Sample>
__device__ void lay(Frame frame, Coding coding, Overlay overlay) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, top = ROWS * (blockIdx.y * blockDim.y + threadIdx.y);
    if (x >= frame.width) return;
    const Sample *drawn = reinterpret_cast<const Sample *>(overlay.data) + x;
#pragma unroll
    for (int j = 0; j < ROWS; j++) {
        const int y = top + j;
        if (y >= frame.height) continue;
        Sample *sample = reinterpret_cast<Sample *>(frame.data + y * frame.row_stride + x * frame.pixel_stride);
        *sample = legal(*sample, __ldg(drawn + static_cast<long long>(y) * frame.width) - overlay.middle, coding);
    }
}

#define SHRINK_KERNEL(name, Sample)                                                                       \
    extern "C" __global__ void name(Frame frame, Colours colours, Taps<float> rows, Taps<float> columns, \
                                    Grid grid) {                                                          \
        shrink<Sample>(frame, colours, rows, columns, grid);                                              \
    }

#define ADD_KERNEL(name, Sample, N)                                                                     \
    extern "C" __global__ void name(Frame frame, Coding coding, Taps<short> rows, Taps<short> columns, \
                                    Grid residual, const short *dither) {                               \
        add<Sample, N>(frame, coding, rows, columns, residual, dither);                                 \
    }

#define LAY_KERNEL(name, Sample) \
    extern "C" __global__ void name(Frame frame, Coding coding, Overlay overlay) { lay<Sample>(frame, coding, overlay); }

SHRINK_KERNEL(shrink_uint8, unsigned char)
SHRINK_KERNEL(shrink_uint16, unsigned short)
ADD_KERNEL(add_uint8, unsigned char, 1)
ADD_KERNEL(add_uint16, unsigned short, 1)
ADD_KERNEL(add_runs_uint8, unsigned char, RUN)
ADD_KERNEL(add_runs_uint16, unsigned short, RUN)
LAY_KERNEL(lay_uint8, unsigned char)
LAY_KERNEL(lay_uint16, unsigned short)
