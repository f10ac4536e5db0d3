package ops

// fusedOperators are those that ONNX Runtime's optimiser writes, the first of them into the standard domain.
var fusedOperators = map[string]operator{
	"SimplifiedLayerNormalization":                    {rmsNorm, 2, normOptions},
	"com.microsoft::BiasGelu":                         {biased(gelu), 2, ""},
	"com.microsoft::FastGelu":                         {biased(tanhGelu), 2, ""},
	"com.microsoft::FusedMatMul":                      {fusedMatMul, 2, "alpha transA transB transBatchA transBatchB"},
	"com.microsoft::Gelu":                             {activation(gelu), 1, ""},
	"com.microsoft::QuickGelu":                        {activation(swish(1.702)), 1, "alpha"},
	"com.microsoft::SimplifiedLayerNormalization":     {rmsNorm, 2, normOptions},
	"com.microsoft::SkipLayerNormalization":           {skipNorm(true), 5, "epsilon"},
	"com.microsoft::SkipSimplifiedLayerNormalization": {skipNorm(false), 4, "epsilon"},

	"com.microsoft::RotaryEmbedding": {fusedRotaryEmbedding, 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
	"com.microsoft::GroupQueryAttention": {groupQueryAttention, 17, "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width " +
		"kv_num_heads local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale " +
		"sliding_window_cache smooth_softmax softcap v_quant_type"},
	"com.microsoft::Attention":            {projectedAttention, 6, projectedOptions + " qkv_hidden_sizes rotary_embedding_dim"},
	"com.microsoft::QAttention":           {quantizedAttention, 9, projectedOptions},
	"com.microsoft::MultiHeadAttention":   {multiHeadAttention, 10, "mask_filter_value num_heads scale unidirectional"},
	"com.microsoft::RelativePositionBias": {relativePositionBias, 3, "is_bidirectional max_distance"},

	"com.microsoft::BiasAdd":                 {biasAdd, 3, ""},
	"com.microsoft::BiasSoftmax":             {biasSoftmax, 2, "axis is_inner_broadcast"},
	"com.microsoft::BiasSplitGelu":           {biased(splitGelu), 2, ""},
	"com.microsoft::EmbedLayerNormalization": {embedNorm, 9, "epsilon mask_index_type"},
	"com.microsoft::FusedConv":               {fusedConv, 4, windowOptions + " activation activation_params group"},
	"com.microsoft::FusedGemm":               {fusedGemm, 3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
	"com.microsoft::GemmFastGelu":            {gemmFastGelu, 3, ""},
	"com.microsoft::GroupNorm":               {fusedGroupNorm, 3, fusedGroupOptions},
	"com.microsoft::NhwcConv":                {channelsLastConv, 3, windowOptions + " group"},
	"com.microsoft::SkipGroupNorm":           {fusedGroupNorm, 5, fusedGroupOptions},
	"com.microsoft::TransposeMatMul":         {fusedMatMul, 2, "alpha transA transB"},
	"com.microsoft::MoE": {mixtureOfExperts, 8, "activation_alpha activation_beta activation_type k normalize_routing_weights " +
		"swiglu_fusion swiglu_limit use_sparse_mixer"},
}

const (
	projectedOptions  = "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"
	fusedGroupOptions = "activation channels_last epsilon groups"
)
