// RUN: atoll opt --inline=default-pipeline= --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[ONCE:.*]] = "tf.Exp"(%arg0)
// CHECK-NEXT: %[[TWICE:.*]] = "tf.Exp"(%[[ONCE]])
// CHECK-NEXT: return %[[TWICE]]
// CHECK-NOT: @grow
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @grow(%x) : (tensor<f32>) -> tensor<f32>
  %1 = "tf.PartitionedCall"(%0) <{f = @grow}> : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
func.func private @grow(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @endless() {
  // expected-error @below {{makes the function 'endless' call itself}}
  call @endless() : () -> ()
  return
}
