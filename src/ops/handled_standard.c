/* What the entries of ONNX's own operators handle.
 *
 * Their signatures are generated, so a new version of ONNX brings attributes, values, inputs and
 * outputs that no entry reads. Each is refused until it is listed here, by hand. */
#include "ops/handled.h"

#include <stdlib.h>
#include <string.h>

#define AUTO_PAD "auto_pad=" TN_AUTO_PADS " "
#define REDUCTION "axes keepdims=0|1 noop_with_empty_axes=0|1"

typedef struct row {
    const char *op;
    const char *words; /* attributes, as `name` or `name=this|that`; optional inputs and outputs */
} row;

/* Sorted by operator. */
static const row rows[] = {
    {"Add", "axis broadcast=0|1"},
    {"AffineGrid", "align_corners=0|1"},
    {"And", "axis broadcast=0|1"},
    {"ArgMax", "axis keepdims=0|1 select_last_index=0|1"},
    {"ArgMin", "axis keepdims=0|1 select_last_index=0|1"},
    {"Attention", "is_causal=0|1 kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale "
                  "softcap softmax_precision left_window_size right_window_size attn_mask past_key "
                  "past_value present_key present_value qk_matmul_output nonpad_kv_seqlen"},
    {"AveragePool",
     AUTO_PAD "kernel_shape pads strides count_include_pad=0|1 ceil_mode=0|1 dilations"},
    {"BatchNormalization", "epsilon is_test=0|1 momentum spatial=0|1 training_mode=0|1 mean var "
                           "saved_mean saved_var running_mean running_var"},
    {"Bernoulli", "dtype seed"},
    {"BitCast", "to"},
    {"BitShift", "direction=LEFT|RIGHT"},
    {"BlackmanWindow", "output_datatype periodic=0|1"},
    {"Cast", "to saturate=0|1 round_mode=up|down|nearest"},
    {"CastLike", "saturate=0|1 round_mode=up|down|nearest"},
    {"CausalConvWithState", "activation=none|silu|swish dilation bias past_state"},
    {"Celu", "alpha"},
    {"CenterCropPad", "axes"},
    {"Clip", "max min"},
    {"Col2Im", "dilations pads strides"},
    {"Compress", "axis"},
    {"Concat", "axis"},
    {"ConcatFromSequence", "axis new_axis=0|1"},
    {"Constant",
     "value sparse_value value_float value_floats value_int value_ints value_string value_strings"},
    {"ConstantOfShape", "value"},
    {"Conv", AUTO_PAD "dilations group kernel_shape pads strides B"},
    {"ConvInteger", AUTO_PAD "dilations group kernel_shape pads strides x_zero_point w_zero_point"},
    {"ConvTranspose",
     AUTO_PAD "dilations group kernel_shape output_padding output_shape pads strides B"},
    {"CumProd", "exclusive=0|1 reverse=0|1"},
    {"CumSum", "exclusive=0|1 reverse=0|1"},
    {"DFT", "axis inverse=0|1 onesided=0|1 dft_length"},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides B mask"},
    {"DepthToSpace", "blocksize mode=DCR|CRD"},
    {"DequantizeLinear", "axis block_size output_dtype x_zero_point"},
    {"DequantizePacked", "format output_dtype shape"},
    {"Div", "axis broadcast=0|1"},
    {"Dropout", "is_test=0|1 ratio seed mask training_mode=0|1"},
    {"Einsum", "equation"},
    {"Elu", "alpha"},
    {"Equal", "axis broadcast=0|1"},
    {"EyeLike", "dtype k"},
    {"Flatten", "axis"},
    {"GRU", "activation_alpha activation_beta activations clip "
            "direction=forward|reverse|bidirectional hidden_size output_sequence=0|1 "
            "linear_before_reset layout=0|1 B sequence_lens initial_h Y Y_h"},
    {"Gather", "axis"},
    {"GatherElements", "axis"},
    {"GatherND", "batch_dims"},
    {"GeGLU", "approximate=none|tanh"},
    {"Gelu", "approximate=none|tanh"},
    {"Gemm", "alpha beta broadcast=0|1 transA transB C"},
    {"GlobalLpPool", "p"},
    {"Greater", "axis broadcast=0|1"},
    {"GridSample", "align_corners=0|1 mode=nearest|linear|cubic|bilinear|bicubic "
                   "padding_mode=zeros|border|reflection"},
    {"GroupNormalization", "epsilon num_groups stash_type"},
    {"GroupedMatMul", "transB bias"},
    {"HammingWindow", "output_datatype periodic=0|1 alpha beta"},
    {"HannWindow", "output_datatype periodic=0|1"},
    {"HardSigmoid", "alpha beta"},
    {"Hardmax", "axis"},
    {"If", "else_branch then_branch"},
    {"InstanceNormalization", "epsilon"},
    {"IsInf", "detect_negative=0|1 detect_positive=0|1"},
    {"LRN", "alpha beta bias size"},
    {"LSTM", "activation_alpha activation_beta activations clip "
             "direction=forward|reverse|bidirectional hidden_size input_forget=0|1 "
             "output_sequence=0|1 layout=0|1 B sequence_lens initial_h initial_c P Y Y_h Y_c"},
    {"LayerNormalization", "axis epsilon stash_type B Mean InvStdDev"},
    {"LeakyRelu", "alpha"},
    {"Less", "axis broadcast=0|1"},
    {"LinearAttention",
     "chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta "
     "v_num_heads past_state decay beta states"},
    {"LogCumSumExp", "axis"},
    {"LogSoftmax", "axis"},
    {"Loop", "body M cond"},
    {"LpNormalization", "axis p=1|2"},
    {"LpPool", AUTO_PAD "kernel_shape p pads strides ceil_mode=0|1 dilations"},
    {"MatMulInteger", "a_zero_point b_zero_point"},
    {"MaxPool",
     AUTO_PAD "kernel_shape pads strides storage_order=0|1 ceil_mode=0|1 dilations Indices"},
    {"MaxRoiPool", "pooled_shape spatial_scale"},
    {"MaxUnpool", "kernel_shape pads strides output_shape"},
    {"MeanVarianceNormalization", "axes epsilon"},
    {"MelWeightMatrix", "output_datatype"},
    {"Mod", "fmod=0|1"},
    {"Mul", "axis broadcast=0|1"},
    {"Multinomial", "dtype sample_size seed"},
    {"NegativeLogLikelihoodLoss", "ignore_index reduction=none|sum|mean weight"},
    {"NonMaxSuppression",
     "center_point_box=0|1 max_output_boxes_per_class iou_threshold score_threshold"},
    {"OneHot", "axis"},
    {"Optional", "type input"},
    {"OptionalHasElement", "input"},
    {"Or", "axis broadcast=0|1"},
    {"Pack", "axis bits group_size output_type radix"},
    {"Pad", "mode=constant|reflect|edge|wrap paddings value pads constant_value axes"},
    {"Pow", "axis broadcast=0|1"},
    {"QLinearConv", AUTO_PAD "dilations group kernel_shape pads strides B"},
    {"QuantizeLinear", "axis saturate=0|1 block_size output_dtype precision y_zero_point"},
    {"RMSNormalization", "axis epsilon stash_type"},
    {"RNN",
     "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional "
     "hidden_size output_sequence=0|1 layout=0|1 B sequence_lens initial_h Y Y_h"},
    {"RandomNormal", "dtype mean scale seed shape"},
    {"RandomNormalLike", "dtype mean scale seed"},
    {"RandomUniform", "dtype high low seed shape"},
    {"RandomUniformLike", "dtype high low seed"},
    {"Range", "stash_type"},
    {"ReduceL1", REDUCTION},
    {"ReduceL2", REDUCTION},
    {"ReduceLogSum", REDUCTION},
    {"ReduceLogSumExp", REDUCTION},
    {"ReduceMax", REDUCTION},
    {"ReduceMean", REDUCTION},
    {"ReduceMin", REDUCTION},
    {"ReduceProd", REDUCTION},
    {"ReduceSum", REDUCTION},
    {"ReduceSumSquare", REDUCTION},
    {"RegexFullMatch", "pattern"},
    {"Reshape", "shape allowzero=0|1"},
    {"Resize",
     "mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_"
     "corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize cubic_coeff_a exclude_outside=0|1 "
     "extrapolation_value nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
     "antialias=0|1 axes keep_aspect_ratio_policy=stretch|not_larger|not_smaller sizes roi scales"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"RoiAlign", "mode=avg|max output_height output_width sampling_ratio spatial_scale "
                 "coordinate_transformation_mode=half_pixel|output_half_pixel"},
    {"RotaryEmbedding", "interleaved=0|1 num_heads rotary_embedding_dim position_ids"},
    {"STFT", "onesided=0|1 window frame_length"},
    {"Scan", "body directions num_scan_inputs scan_input_axes scan_input_directions "
             "scan_output_axes scan_output_directions sequence_lens"},
    {"Scatter", "axis"},
    {"ScatterElements", "axis reduction=none|add|mul|min|max|mean"},
    {"ScatterND", "reduction=none|add|mul|min|max|mean"},
    {"Selu", "alpha gamma"},
    {"SequenceEmpty", "dtype"},
    {"SequenceErase", "position"},
    {"SequenceInsert", "position"},
    {"SequenceMap", "body"},
    {"Shape", "end start"},
    {"Shrink", "bias lambd"},
    {"Slice", "axes ends starts steps"},
    {"Softmax", "axis"},
    {"SoftmaxCrossEntropyLoss", "ignore_index reduction=none|sum|mean weights log_prob"},
    {"SpaceToDepth", "blocksize mode=DCR|CRD"},
    {"Split", "axis split num_outputs"},
    {"SplitToSequence", "axis keepdims=0|1 split"},
    {"Squeeze", "axes"},
    {"StringNormalizer",
     "case_change_action=NONE|LOWER|UPPER is_case_sensitive=0|1 locale stopwords"},
    {"StringSplit", "delimiter maxsplit"},
    {"Sub", "axis broadcast=0|1"},
    {"SwiGLU", "alpha"},
    {"Swish", "alpha"},
    {"TensorScatter", "axis mode=linear|circular write_indices"},
    {"TfIdfVectorizer", "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF "
                        "ngram_counts ngram_indexes pool_int64s pool_strings weights"},
    {"ThresholdedRelu", "alpha"},
    {"TopK", "axis k largest=0|1 sorted=0|1"},
    {"Transpose", "perm"},
    {"Trilu", "upper=0|1 k"},
    {"Unique", "axis sorted=0|1 indices inverse_indices counts"},
    {"Unpack", "axis bits group_size radix"},
    {"Unsqueeze", "axes"},
    {"Upsample", "height_scale mode=nearest|linear|bilinear width_scale scales"},
    {"Xor", "axis broadcast=0|1"},
};

static int compare_operator(const void *op, const void *other)
{
    return strcmp(op, ((const row *)other)->op);
}

const char *tn_handled_words(const char *op)
{
    const row *found = bsearch(op, rows, TN_COUNT(rows), sizeof *rows, compare_operator);
    return found ? found->words : "";
}
