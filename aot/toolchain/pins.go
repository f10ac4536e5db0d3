package toolchain

// Cubins from NVRTC 12.9 run on every driver from 525 on; those from 13 need 580.
var pinnedNVRTCVersion = NVRTCFiles{Major: 12, Minor: 9}

var pinnedNVRTC = pin{
	title:   "NVRTC",
	version: "12.9.86",
	remedy:  "install version 12.9 or later, and name it with --nvrtc or AOTPACK_NVRTC",
	pip: distribution{"nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", []string{
		"210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4",
		"096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead",
	}},
	conda: distribution{"cuda-nvrtc", "lib/libnvrtc.so.12", []string{
		"68f81268c25befa9b70dc49af469ab0eb131960e3700b9a4edb46a32da343a28",
		"4d339c411c23d40ff3a8671284e476a31b31273b1a4d29c680c01940a559bd95",
	}},
}

var pinnedCMake = pin{
	title:   "CMake",
	version: "3.31.6",
	remedy:  "install version 3.18 or later, and put it on the PATH",
	pip: distribution{"cmake", "cmake/data/bin/cmake", []string{
		"1c8b05df0602365da91ee6a3336fe57525b137706c4ab5675498f662ae1dbcec",
		"42d9883b8958da285d53d5f69d40d9650c2d1bcf922d82b3ebdceb2b3a7d4521",
	}},
	conda: distribution{"cmake", "bin/cmake", []string{
		"82372b404995a92fecfef38e9f1cb4977e71b785a728db5a9ed6f1aec49d547c",
	}},
}

var pinnedNinja = pin{
	title:   "Ninja",
	version: "1.13.0",
	remedy:  "install it or make, and put that on the PATH",
	pip: distribution{"ninja", "bin/ninja", []string{
		"fb46acf6b93b8dd0322adc3a4945452a4e774b75b91293bafcc7b7f8e6517dfa",
		"3d00c692fb717fd511abeb44b8c5d00340c36938c12d6538ba989fe764e79630",
	}},
	conda: distribution{"ninja", "bin/ninja", []string{
		"8cf09470430b5aba5165c7aefed070d2c8f998f69fede01197ef838bf17fa81a",
	}},
}
