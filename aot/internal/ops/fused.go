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
}
