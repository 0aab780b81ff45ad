// RUN: atoll opt --tfl-raise-to-tf %s | FileCheck %s

// CHECK-LABEL: func @fused
// CHECK: %[[SUM:.*]] = "tf.AddV2"(%arg0, %arg0)
// CHECK: %[[Y:.*]] = "tf.Relu6"(%[[SUM]])
// CHECK: return %[[Y]]
func.func @fused(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tfl.add %x, %x {fused_activation_function = "RELU6"} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
