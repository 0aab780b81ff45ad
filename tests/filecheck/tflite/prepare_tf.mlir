// RUN: atoll opt --split-input-file --verify-diagnostics --tfl-prepare-tf %s | FileCheck %s

// CHECK-LABEL: func @bytes
// CHECK: %[[WIDE:.*]] = "tf.Cast"(%arg0) {{.*}} -> tensor<4xi32>
// CHECK: %[[SUM:.*]] = "tf.AddV2"(%[[WIDE]]
// CHECK: "tf.Cast"(%[[SUM]]) {{.*}} -> tensor<4xui8>
func.func @bytes(%x: tensor<4xui8>, %y: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "tf.AddV2"(%x, %y) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}

// -----

func.func @doubles(%x: tensor<4xf64>) -> tensor<4xf64> {
  // expected-error @+1 {{LiteRT has no float64 kernel for it}}
  %0 = "tf.Exp"(%x) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}
