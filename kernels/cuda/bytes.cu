// The CUDA forms of src/bytes.rs. The blocks of an image's parts share out its pixels.

typedef struct {
    const unsigned char *bytes;
    const float *settings;
    float *out;
    int height, width, channels, parts;
} Images;

HELPER Index image_start(const Images *a) { return (Index)(BLOCK / a->parts) * a->height * a->width * a->channels; }

// The settings of a change come in this order.
enum { DOWN, ACROSS, BRIGHTNESS, CONTRAST, SATURATION, CHANGE_SIZE };

HELPER const unsigned char *shifted(const Images *a, const float *change, int pixel) {
    int y = least(pixel / a->width + (change ? (int)change[DOWN] : 0), a->height - 1);
    int x = least(pixel % a->width + (change ? (int)change[ACROSS] : 0), a->width - 1);
    return a->bytes + image_start(a) + ((y < 0 ? 0 : y) * a->width + (x < 0 ? 0 : x)) * a->channels;
}

HELPER float luma(const unsigned char *pixel) { return (0.299f * pixel[0] + 0.587f * pixel[1] + 0.114f * pixel[2]) / 255.0f; }

BLOCK_KERNEL(pixels, Images) {
    const float *change = a->settings ? a->settings + BLOCK / a->parts * CHANGE_SIZE : 0;
    int count = a->height * a->width, is_coloured = change && a->channels == 3;
    float mean = 0.0f;
    if (is_coloured) {
        UNROLL(4) for (int pixel = THREAD; pixel < count; pixel += WARPS * WARP) mean += luma(shifted(a, change, pixel));
        mean = block_sum(mean) / count;
    }
    for (int k = BLOCK % a->parts * WARPS * WARP + THREAD; k < count * a->channels; k += a->parts * WARPS * WARP) {
        const unsigned char *pixel = shifted(a, change, k / a->channels);
        float value = pixel[k % a->channels] / 255.0f;
        if (is_coloured) {
            float saturated = luma(pixel) + change[SATURATION] * (value - luma(pixel));
            value = fminf(relu(change[BRIGHTNESS] * (mean + change[CONTRAST] * (saturated - mean))), 1.0f);
        }
        a->out[image_start(a) + k] = value - 0.5f;
    }
}

BLOCK_KERNEL(squared_bytes, Images) {
    const float *factors = a->settings + BLOCK / a->parts * a->channels;
    int count = a->height * a->width * a->channels;
    for (int k = BLOCK % a->parts * WARPS * WARP + THREAD; k < count; k += a->parts * WARPS * WARP) {
        float byte = a->bytes[image_start(a) + k];
        a->out[image_start(a) + k] = factors[k % a->channels] * byte * byte;
    }
}
