-- A map that grows by 2,000 entries before each major collection. With `+RTS -i0` each of those
-- is a sample of the heap profile.
module Main where

import Control.Monad (foldM)
import qualified Data.Map.Strict as Map
import System.Mem (performMajorGC)

data Entry = Entry {key :: !Int, double :: !Int}

{-# NOINLINE grow #-}
grow :: Map.Map Int Entry -> Int -> IO (Map.Map Int Entry)
grow table step = do
  let keys = [step * 2000 .. step * 2000 + 1999]
      larger = foldr (\n -> Map.insert n (Entry n (2 * n))) table keys
  larger `seq` performMajorGC
  return larger

main :: IO ()
main = foldM grow Map.empty [0 .. 3] >>= print . sum . map double . Map.elems
