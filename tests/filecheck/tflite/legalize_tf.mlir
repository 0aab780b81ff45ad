// RUN: atoll opt --tfl-legalize-tf %s | FileCheck %s

// CHECK-LABEL: func @dense
// CHECK: %[[WEIGHTS:.*]] = "tfl.pseudo_const"{{.*}} -> tensor<1x2xf32>
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%arg0, %[[WEIGHTS]]
// CHECK: "tfl.logistic"(%[[Y]])
func.func @dense(%x: tensor<?x2xf32>) -> tensor<?x1xf32> {
  %w = "tf.Const"() <{value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>}> : () -> tensor<2x1xf32>
  %0 = "tf.BatchMatMulV2"(%x, %w) : (tensor<?x2xf32>, tensor<2x1xf32>) -> tensor<?x1xf32>
  %1 = "tf.Sigmoid"(%0) : (tensor<?x1xf32>) -> tensor<?x1xf32>
  return %1 : tensor<?x1xf32>
}
